dsec_folder(
  SOURCES archive.cc blobs.cc challenge.cc cooldowns.cc documents.cc download.cc export.cc json.cc layers.cc
          line.cc login.cc names.cc platform.cc puller.cc push.cc repositories.cc repository.cc settings.cc
  USES dsec_codec dsec_image dsec_logins dsec_tar dsec_web Boost::json fmt::fmt)
