dsec_folder(
  SOURCES container_init.cc dev.cc lane.cc machine.cc mounts.cc probes.cc rooms.cc syscall_filter.cc user_namespaces.cc
  USES dsec_wire seccomp)
dsec_static_program(dsec-spawner MAIN main.cc FOLDERS base tree wire spawner)
target_link_libraries(dsec-spawner PRIVATE seccomp)
