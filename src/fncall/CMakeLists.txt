dsec_folder(
  SOURCES call.cc languages.cc plan.cc pools.cc service.cc spec.cc turns.cc
  USES dsec_node)
