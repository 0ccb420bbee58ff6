dsec_folder(SEPARATELY SOURCES accounts.cc capabilities.cc error.cc fd.cc files.cc fs_context.cc
            namespaces.cc observation.cc polls.cc process.cc sockets.cc spawn_helper.cc text.cc)
