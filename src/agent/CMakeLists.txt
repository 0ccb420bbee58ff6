dsec_folder(
  SOURCES agent.cc command.cc command_groups.cc connection.cc drains.cc file_calls.cc input_writer.cc launch.cc
          network.cc oom_ledger.cc output_log.cc output_reader.cc paths.cc port_call.cc
          privileges.cc process.cc process_call.cc process_table.cc runners.cc shell.cc shell_script.cc
          wiring.cc workers.cc dir_events.cc file_changes.cc watch_call.cc
  USES dsec_wire)
dsec_static_program(dsec-agent MAIN main.cc FOLDERS base tree wire agent)
