dsec_folder(
  SOURCES bindings.cc burst.cc creations.cc gateway.cc gatherings.cc jobs.cc monitoring.cc overview.cc parts.cc relay.cc routing.cc tunnel.cc
          visit.cc
  USES dsec_api)
