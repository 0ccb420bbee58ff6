pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
dsec_folder(
  SOURCES aws_profile.cc bounded_calls.cc directory.cc directory_root.cc marker.cc objects.cc pack.cc
          pack_table.cc pack_writer.cc parallel.cc s3.cc s3_bucket.cc s3_bulk.cc
  USES dsec_digest dsec_web PkgConfig::zstd pugixml::pugixml Threads::Threads)
