dsec_folder(SEPARATELY SOURCES accounts.cc base64.cc capabilities.cc error.cc fd.cc files.cc fs_context.cc
            moment.cc namespaces.cc observation.cc polls.cc process.cc signals.cc sockets.cc spawn_helper.cc text.cc)
