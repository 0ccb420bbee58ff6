# The programs, side by side in a directory of their own, and a link to the one that users run.
install(TARGETS dsec dsec-daemon dsec-cache dsec-check dsec-gateway dsec-spawner dsec-agent dsec-vm dsec-mapper
                dsec-guest DESTINATION libexec/dsec)
install(FILES ${PROJECT_BINARY_DIR}/install-agent.sh DESTINATION share/dsec)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
file(CREATE_LINK ../libexec/dsec/dsec ${PROJECT_BINARY_DIR}/links/dsec SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/links/dsec DESTINATION bin)
