dsec_folder(SOURCES base64.cc fields.cc json.cc request_json.cc USES dsec_base Boost::json fmt::fmt OpenSSL::Crypto)
