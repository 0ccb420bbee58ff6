dsec_folder(SOURCES base64.cc json.cc USES dsec_base Boost::json fmt::fmt OpenSSL::Crypto)
