dsec_folder(
  SOURCES entry.cc file.cc lines.cc log.cc logs.cc
  USES dsec_async dsec_codec dsec_digest spdlog::spdlog)
