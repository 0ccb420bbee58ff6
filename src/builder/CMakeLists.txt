dsec_folder(
  SOURCES build.cc builds.cc cache_mounts.cc checks.cc copy.cc copy_sources.cc download.cc placer.cc run.cc
          settings.cc stage.cc step_sandbox.cc workshop.cc
  USES dsec_dockerfile dsec_node resolv)
