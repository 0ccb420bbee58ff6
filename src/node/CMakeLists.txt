dsec_folder(
  SOURCES agent_call.cc audit/examination.cc audit/finding.cc audit/program_changes.cc
          blame.cc call.cc capacity/admission.cc capacity/gpus.cc capacity/monitor.cc capacity/portions.cc
          capacity/room.cc cold_stacks.cc commands.cc descriptor_call.cc executables.cc exports.cc file_calls.cc file_loan.cc
          forks.cc image_access.cc image_calls.cc keys.cc layer_blame.cc moves.cc needs.cc
          network/gateway_keeper.cc network/node_rules.cc
          network/sandbox_link.cc node.cc original_view.cc packing.cc parcel.cc pausing.cc port_request.cc
          port_tunnel.cc ports.cc precedents.cc process_calls.cc project_removal.cc pulls.cc record.cc records.cc
          recovery.cc requests.cc sandbox.cc sandbox_disk.cc schema.cc screen.cc setting.cc spec.cc
          stored_images.cc together.cc course.cc main_process.cc sandbox_course.cc
          audit/changed_files.cc sandbox_network.cc sandbox_pause.cc sandbox_start.cc sandbox_watch.cc search.cc
          record_form.cc start.cc tally.cc
  USES dsec_async dsec_backend dsec_http dsec_iam dsec_journal dsec_oci dsec_tar dsec_telemetry Boost::json spdlog::spdlog dsec_sql)
