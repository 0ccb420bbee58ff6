dsec_folder(
  SOURCES names.cc
  USES dsec_image Boost::json)
