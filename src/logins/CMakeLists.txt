dsec_folder(SOURCES helper.cc logins.cc USES dsec_base Boost::json)
