dsec_folder(SOURCES api.cc calls.cc inner_exchange.cc requests.cc USES dsec_codec dsec_http)
