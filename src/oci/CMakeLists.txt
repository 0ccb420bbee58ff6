dsec_folder(
  SOURCES archive.cc blobs.cc challenge.cc documents.cc download.cc holds.cc json.cc layers.cc line.cc login.cc
          names.cc platform.cc puller.cc repository.cc settings.cc sources.cc url.cc
  USES dsec_image dsec_logins dsec_web Boost::json fmt::fmt)
