dsec_folder(
  SOURCES agent.cc command.cc command_groups.cc connection.cc drains.cc file_calls.cc file_workers.cc launch.cc
          network.cc oom_ledger.cc paths.cc poll_set.cc privileges.cc
  USES dsec_wire)
dsec_static_program(dsec-agent MAIN main.cc FOLDERS base tree wire agent)
