add_executable(dsec-simulation EXCLUDE_FROM_ALL load.cc main.cc nodes.cc)
target_link_libraries(dsec-simulation PRIVATE dsec_cluster CLI11::CLI11)
