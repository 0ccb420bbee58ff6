dsec_folder(
  SOURCES launch.cc ledger.cc loader.cc open_pack.cc pack_files.cc prefetcher.cc read_ahead.cc recent_chunks.cc
          reliance.cc trace.cc workers.cc
  USES dsec_store fmt::fmt Threads::Threads)

add_executable(dsec-cache file_system.cc main.cc)
target_link_libraries(dsec-cache PRIVATE dsec_cache PkgConfig::fuse3)
