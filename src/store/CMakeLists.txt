pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
dsec_folder(
  SOURCES aws_profile.cc bounded_calls.cc catalog.cc cipher.cc collector.cc directory.cc directory_root.cc lease.cc
          marker.cc objects.cc pack.cc pack_copy.cc pack_table.cc pack_writer.cc parallel.cc parcel_files.cc
          record.cc s3.cc s3_bucket.cc s3_bulk.cc survey.cc
  USES dsec_digest dsec_web Boost::json PkgConfig::zstd pugixml::pugixml Threads::Threads)

if(DSEC_TESTS)
  target_link_libraries(store_test PRIVATE PkgConfig::fuse3)
endif()
