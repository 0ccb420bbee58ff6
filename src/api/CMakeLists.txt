dsec_folder(
  SOURCES api.cc authentication.cc base64.cc body.cc build_routes.cc cache_routes.cc command_routes.cc
          fields.cc file_routes.cc image_routes.cc messages.cc port_routes.cc process_routes.cc pull_routes.cc
          registry_messages.cc reply.cc reward_routes.cc sandbox_routes.cc screen_routes.cc
          fncall_routes.cc sandbox_fusion/run_code.cc
  USES dsec_builder dsec_fncall dsec_http dsec_node dsec_reward OpenSSL::Crypto)
