dsec_folder(SOURCES confined.cc extractor.cc holes.cc path.cc status.cc walk.cc USES dsec_base)
