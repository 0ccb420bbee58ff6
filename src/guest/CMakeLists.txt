dsec_folder(
  SOURCES agent_start.cc boot.cc calls.cc changes_sender.cc disk_survey.cc init.cc layer_writer.cc modules.cc
          porter.cc reclaim.cc sandbox.cc service.cc waking.cc
  USES dsec_spawner dsec_trunk)
dsec_static_program(dsec-guest MAIN main.cc FOLDERS base tree wire spawner trunk guest)
target_link_libraries(dsec-guest PRIVATE seccomp)

# One file that puts both programs on a full VM's disk.
set(installer ${PROJECT_BINARY_DIR}/install-agent.sh)
set(head ${CMAKE_CURRENT_SOURCE_DIR}/install-agent.sh)
add_custom_command(
  OUTPUT ${installer}
  COMMAND ${CMAKE_STRIP} -o dsec-guest $<TARGET_FILE:dsec-guest>
  COMMAND ${CMAKE_STRIP} -o dsec-agent $<TARGET_FILE:dsec-agent>
  COMMAND tar -c --mtime=@0 --owner=0 --group=0 dsec-guest dsec-agent | gzip -n | base64 > programs
  COMMAND sed -e "/^@PROGRAMS@/r programs" -e "/^@PROGRAMS@/d" ${head} > ${installer}
  DEPENDS dsec-guest dsec-agent ${head}
  VERBATIM)
add_custom_target(agent-installer ALL DEPENDS ${installer})
