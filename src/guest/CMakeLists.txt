dsec_folder(SOURCES boot.cc calls.cc init.cc modules.cc reclaim.cc sandbox.cc waking.cc
            USES dsec_spawner dsec_trunk)
dsec_static_program(dsec-guest MAIN main.cc FOLDERS base tree wire spawner trunk guest)
target_link_libraries(dsec-guest PRIVATE seccomp)
