dsec_folder(SOURCES log.cc readings.cc telemetry.cc USES dsec_codec PkgConfig::prometheus spdlog::spdlog)
