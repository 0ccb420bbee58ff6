dsec_folder(SOURCES accounts.cc error.cc fd.cc files.cc process.cc sockets.cc text.cc)
