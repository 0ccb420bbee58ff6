dsec_folder(SOURCES connection.cc server.cc tcp_peer.cc USES dsec_async Boost::url spdlog::spdlog)
