pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
dsec_folder(
  SOURCES console.cc disks.cc keeper.cc link.cc machine.cc memory.cc monitor.cc plan.cc qemu.cc qemu_arguments.cc
          state_file.cc watchdog.cc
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
