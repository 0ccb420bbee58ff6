dsec_folder(
  SOURCES container/blank_disks.cc container/cache_process.cc container/caretaker.cc container/cgroup_roots.cc
          container/cgroups.cc container/container.cc container/container_backend.cc
          container/core_map.cc container/core_scheduling.cc container/disk.cc container/disk_survey.cc
          container/erofs_mount.cc container/freezer_v1.cc container/host_memory.cc
          container/layer_mounts.cc container/loop_device.cc container/memory_group.cc container/protection.cc
          container/root_fs.cc
          container/signal_ticker.cc container/size_files.cc container/spawner_process.cc container/stall_watch.cc
          container/swap_prefetch.cc container/systemd_scope.cc container/threads.cc container/traces.cc
          fncall/cell.cc fncall/container_lane.cc fncall/interpreter.cc fncall/network_traces.cc
          fncall/room.cc fncall/room_group.cc fncall/stopwatch.cc fncall/supervision.cc fncall/work_files.cc
          sandbox_parts.cc vm/capture.cc vm/disk_reader.cc vm/full_vm.cc vm/full_vms.cc vm/guest_call.cc
          vm/guest_kernel.cc vm/guest_parcel.cc vm/hardware.cc vm/launcher.cc vm/micro_vms.cc vm/outline.cc vm/spares.cc
          vm/vm_instance.cc vm/window.cc
  USES dsec_tar dsec_cache dsec_gpu dsec_image dsec_net dsec_spawner dsec_tar dsec_vm dsec_wire PkgConfig::libsystemd fmt::fmt)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fncall/warm_python.py)
file(READ fncall/warm_python.py warm_python)
file(CONFIGURE OUTPUT embedded/warm_python.inc CONTENT "R\"python(@warm_python@)python\"\n" @ONLY)
target_include_directories(dsec_backend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
