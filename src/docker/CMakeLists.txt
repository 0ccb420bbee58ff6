dsec_folder(
  SOURCES archives.cc attaching.cc container.cc creation.cc descriptions.cc engine.cc execs.cc filters.cc
          image_making.cc images.cc lifecycle.cc options.cc published_ports.cc streams.cc system.cc untold_failures.cc visit.cc
  USES dsec_foreign dsec_tar)
