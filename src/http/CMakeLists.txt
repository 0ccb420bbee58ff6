dsec_folder(SOURCES client.cc connection.cc exchange.cc server.cc tcp_peer.cc USES dsec_async Boost::url spdlog::spdlog)
