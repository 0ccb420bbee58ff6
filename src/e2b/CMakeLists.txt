pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
dsec_folder(
  SOURCES creation.cc errors.cc lifecycle.cc listing.cc pages.cc rpc.cc sandbox.cc service.cc snapshots.cc visit.cc
          command_streams.cc commands.cc entries.cc filesystem.cc gunzip.cc multipart.cc transfers.cc users.cc
          watches.cc account_file.cc
  USES dsec_foreign PkgConfig::isal)
