dsec_folder(SEPARATELY SOURCES codec.cc frame.cc messages.cc packets.cc tree_frames.cc USES dsec_base dsec_tree)
