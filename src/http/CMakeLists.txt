dsec_folder(SOURCES connection.cc server.cc USES dsec_async Boost::url spdlog::spdlog)
