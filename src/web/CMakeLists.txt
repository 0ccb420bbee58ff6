dsec_folder(SOURCES backoff.cc client.cc session.cc transfer.cc url.cc USES dsec_base CURL::libcurl)
