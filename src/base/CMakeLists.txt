dsec_folder(SEPARATELY SOURCES accounts.cc capabilities.cc error.cc fd.cc files.cc namespaces.cc process.cc sockets.cc spawn_helper.cc text.cc)
