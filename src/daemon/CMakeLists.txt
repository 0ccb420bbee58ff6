dsec_folder(
  SOURCES config.cc data_directory.cc doctor.cc host_checks.cc serve.cc unix_listener.cc
          kernel_limits.cc trial_node.cc trials.cc
  USES dsec_api tomlplusplus::tomlplusplus)

add_executable(dsec-daemon main.cc)
target_link_libraries(dsec-daemon PRIVATE dsec_daemon CLI11::CLI11)
add_dependencies(dsec-daemon dsec-agent dsec-spawner)
