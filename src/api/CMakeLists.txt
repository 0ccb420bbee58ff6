dsec_folder(
  SOURCES api.cc authentication.cc body.cc build_routes.cc cache_routes.cc command_routes.cc context.cc
          file_routes.cc guard.cc iam_messages.cc image_routes.cc messages.cc policy_routes.cc
          port_routes.cc process_routes.cc project_routes.cc pull_routes.cc registry_messages.cc reply.cc
          reward_routes.cc sandbox_routes.cc screen_routes.cc token_routes.cc
          fncall_routes.cc sandbox_fusion/run_code.cc
          creations.cc exchanges.cc hands.cc job_routes.cc log_routes.cc operations.cc performer.cc recorder.cc
          replay.cc rollout_messages.cc cluster_routes.cc health.cc mismatch.cc wishes.cc course_routes.cc
          export_routes.cc figures.cc fork_routes.cc metrics.cc monitoring_routes.cc requests.cc search_routes.cc
  USES dsec_builder dsec_cluster dsec_fncall dsec_http dsec_node dsec_reward dsec_rollout OpenSSL::Crypto)
if(TARGET api_test)
  target_link_libraries(api_test PRIVATE PkgConfig::yaml)
endif()
