dsec_folder(
  SOURCES address.cc client.cc cutoff.cc grant.cc messages.cc policy.cc proxy.cc settings.cc target.cc
          gateway/filter.cc gateway/flow.cc gateway/gateway.cc gateway/http_guard.cc gateway/index_server.cc
          gateway/lookups.cc gateway/model_relay.cc gateway/name_table.cc gateway/netlink.cc gateway/own_server.cc
          gateway/packets.cc gateway/refusals.cc
          gateway/resolver.cc gateway/site.cc gateway/tcp_flow.cc gateway/tls_name.cc gateway/udp_flow.cc
          gateway/upstream_index.cc gateway/wiring.cc
  USES dsec_async dsec_codec dsec_http dsec_web dsec_wire Boost::json Boost::url fmt::fmt PkgConfig::network)

find_program(DSEC_BPF_COMPILER NAMES clang-19 clang REQUIRED)
set(filter ${CMAKE_CURRENT_BINARY_DIR}/filter.bpf.o)
add_custom_command(
  OUTPUT ${filter}
  # The maps are described in the debug information.
  COMMAND ${DSEC_BPF_COMPILER} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
          -I/usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${CMAKE_CURRENT_SOURCE_DIR}/gateway/filter.bpf.c -o ${filter}
  DEPENDS gateway/filter.bpf.c gateway/filter_maps.h)
set_source_files_properties(gateway/filter_object.cc PROPERTIES OBJECT_DEPENDS ${filter}
                                                                COMPILE_DEFINITIONS DSEC_FILTER_OBJECT="${filter}")
# ccache can't see into .incbin, so this one file goes past it.
add_library(dsec_filter_object OBJECT gateway/filter_object.cc)
set_target_properties(dsec_filter_object PROPERTIES CXX_COMPILER_LAUNCHER "")
target_include_directories(dsec_filter_object PRIVATE ${PROJECT_BINARY_DIR}/include/net)
target_sources(dsec_net PRIVATE $<TARGET_OBJECTS:dsec_filter_object>)

add_executable(dsec-gateway gateway/main.cc)
target_link_libraries(dsec-gateway PRIVATE dsec_net)
