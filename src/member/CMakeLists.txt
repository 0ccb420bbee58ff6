dsec_folder(
  SOURCES burst_store.cc common.cc door.cc intake.cc job_reach.cc membership.cc mover.cc scout.cc tidying.cc
  USES dsec_api)
