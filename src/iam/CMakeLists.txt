dsec_folder(
  SOURCES amounts.cc caller.cc database.cc directory.cc ledger.cc names.cc open_calls.cc plan_policy.cc
          plan_projects.cc plan_tokens.cc rights.cc service.cc stored_form.cc
  USES dsec_async dsec_digest dsec_sql Boost::json fmt::fmt)
