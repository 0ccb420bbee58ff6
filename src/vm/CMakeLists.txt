pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
dsec_folder(
  SOURCES attendant.cc boot_watch.cc console.cc conversion.cc desk.cc dhcp.cc dialer.cc disks.cc keeper.cc
          keeper_calls.cc link.cc machine.cc memory.cc migration.cc monitor.cc plan.cc qemu.cc qemu_arguments.cc
          state_file.cc tool.cc watchdog.cc
  USES dsec_trunk Boost::json fmt::fmt PkgConfig::isal)
add_executable(dsec-vm main.cc)
target_link_libraries(dsec-vm PRIVATE dsec_vm)

# QEMU loads it, and has no sanitizer's runtime.
add_library(dsec-mapper MODULE mapper.cc)
set_target_properties(dsec-mapper PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(dsec-mapper PRIVATE ${PROJECT_BINARY_DIR}/include/vm)
target_compile_options(dsec-mapper PRIVATE -fno-sanitize=all)
target_link_options(dsec-mapper PRIVATE -fno-sanitize=all)
add_dependencies(dsec-vm dsec-mapper)
