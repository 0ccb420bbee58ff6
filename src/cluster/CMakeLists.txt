dsec_folder(
  SOURCES errand.cc etcd.cc joining.cc key_homes.cc link.cc member.cc placement.cc presence.cc questions.cc quotas.cc
          report.cc roster.cc shared_records.cc slots.cc watcher.cc
  USES dsec_codec dsec_http dsec_iam dsec_web spdlog::spdlog)
