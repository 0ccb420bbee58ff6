dsec_folder(SOURCES error.cc fd.cc files.cc text.cc)
