dsec_folder(SEPARATELY SOURCES interface.cc kernel_modules.cc trunk.cc USES dsec_wire)
