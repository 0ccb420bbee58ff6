dsec_folder(
  SOURCES cache_trial.cc config.cc config_languages.cc credentials.cc data_directory.cc doctor.cc entrances.cc host_checks.cc kernel_limits.cc
          listen_url.cc optional_features.cc self_signed.cc serve.cc spelling.cc tcp_listener.cc trial_node.cc trials.cc unix_listener.cc
          cluster_access.cc enrolment.cc gateway.cc process.cc reception.cc web_console.cc
  USES dsec_api dsec_docker dsec_e2b dsec_gateway dsec_member PkgConfig::libsystemd tomlplusplus::tomlplusplus)

add_executable(dsec-daemon main.cc)
target_link_libraries(dsec-daemon PRIVATE dsec_daemon CLI11::CLI11)
add_dependencies(dsec-daemon dsec-agent dsec-cache dsec-check dsec-gateway dsec-spawner)

if(DSEC_TESTS)
  target_compile_definitions(daemon_test PRIVATE DSEC_PACKAGED_CONFIG="${PROJECT_SOURCE_DIR}/deploy/dsec.toml")
endif()
