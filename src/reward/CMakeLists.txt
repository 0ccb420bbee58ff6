dsec_folder(
  SOURCES graders_disk.cc keeper.cc narrower.cc selection.cc verify.cc
  USES dsec_node)
