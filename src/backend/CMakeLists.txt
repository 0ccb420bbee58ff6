dsec_folder(
  SOURCES container/cache_process.cc container/cgroup_roots.cc container/cgroups.cc container/container_backend.cc
          container/core_scheduling.cc container/erofs_mount.cc container/freezer_v1.cc container/fs_context.cc container/layer_mounts.cc container/memory_group.cc
          container/root_fs.cc container/spawner_process.cc
          container/spawn_helper.cc container/stall_watch.cc container/swap_prefetch.cc container/systemd_scope.cc
  USES dsec_cache dsec_image dsec_spawner dsec_wire PkgConfig::libsystemd)
