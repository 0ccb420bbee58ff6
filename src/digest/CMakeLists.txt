dsec_folder(SOURCES sha256.cc USES dsec_base OpenSSL::Crypto)
