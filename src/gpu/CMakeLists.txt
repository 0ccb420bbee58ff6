dsec_folder(
  SOURCES cdi.cc driver_layer.cc inventory.cc nvidia.cc
  USES dsec_tree fmt::fmt PkgConfig::yaml)
