dsec_folder(SOURCES confined.cc extractor.cc holes.cc path.cc walk.cc USES dsec_base)
