dsec_folder(
  SOURCES keeper.cc narrower.cc selection.cc verify.cc
  USES dsec_node)
