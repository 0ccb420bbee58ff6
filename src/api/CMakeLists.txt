dsec_folder(
  SOURCES api.cc authentication.cc base64.cc body.cc cache_routes.cc command_routes.cc fields.cc file_routes.cc image_routes.cc
          messages.cc port_routes.cc process_routes.cc pull_routes.cc reply.cc sandbox_routes.cc
  USES dsec_http dsec_node OpenSSL::Crypto)
