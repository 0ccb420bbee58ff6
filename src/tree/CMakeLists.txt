dsec_folder(SEPARATELY SOURCES changes.cc confined.cc extractor.cc holes.cc path.cc patterns.cc residue.cc status.cc walk.cc USES dsec_base)
