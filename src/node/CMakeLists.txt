dsec_folder(
  SOURCES agent_call.cc blame.cc call.cc cold_stacks.cc commands.cc executables.cc file_calls.cc image_calls.cc layer_blame.cc node.cc record.cc records.cc
          original_view.cc pausing.cc port_request.cc port_tunnel.cc ports.cc precedents.cc process_calls.cc
          pulls.cc recovery.cc requests.cc sandbox.cc setting.cc spec.cc
  USES dsec_async dsec_backend dsec_http dsec_oci dsec_tar Boost::json spdlog::spdlog dsec_sql)
