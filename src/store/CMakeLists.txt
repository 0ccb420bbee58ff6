dsec_folder(SOURCES pack.cc USES dsec_digest)
