dsec_folder(
  SOURCES arguments.cc audit.cc branching.cc build.cc build_context.cc client.cc cluster.cc
          cluster_arguments.cc console.cc copy.cc copy_plan.cc copy_sinks.cc detach_keys.cc differences.cc
          endpoint.cc endpoints.cc exec.cc flags.cc format.cc forward.cc http.cc image_lookup.cc images.cc
          input_file.cc input_window.cc interruptions.cc job_arguments.cc jobs.cc logs.cc
          management_arguments.cc network.cc outgoing.cc output.cc processes.cc projects.cc pull.cc
          pull_list.cc puller.cc reconnect.cc relay.cc removal.cc replay.cc requests.cc results.cc rights.cc
          sandboxes.cc screen.cc session.cc submit.cc terminal.cc tls.cc top.cc top_view.cc uploads.cc
  USES dsec_logins dsec_tar Boost::json Boost::url CLI11::CLI11 fmt::fmt-header-only Threads::Threads)
target_include_directories(dsec_cli SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})  # tls.cc loads the library.

add_executable(dsec main.cc)
target_link_libraries(dsec PRIVATE dsec_cli)

# Scripts start this program once for each command, and two thirds of a start would go on loading
# libraries: libarchive.so brings libxml2 and ICU, for formats that are never used here. The static
# one needs neither, if it was built so that the linker can drop those formats.
include(CheckCXXSourceCompiles)
set(static_libraries -Wl,--gc-sections -static-libstdc++ -static-libgcc
                     -l:libarchive.a -l:libboost_json.a -l:libboost_url.a)
set(CMAKE_REQUIRED_LIBRARIES ${static_libraries})
check_cxx_source_compiles([[
  #include <archive.h>
  int main() {
    return archive_write_set_format_pax(archive_write_new()) + archive_read_support_format_tar(archive_read_new());
  }]] DSEC_CLI_LINKS_STATICALLY)
if(DSEC_CLI_LINKS_STATICALLY AND NOT DSEC_SANITIZE)
  target_link_libraries(dsec PRIVATE ${static_libraries})
endif()
