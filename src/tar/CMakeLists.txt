find_package(BZip2 REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libisal libzstd liblzma)
dsec_folder(SOURCES acl_text.cc compress.cc decompress.cc feed.cc member.cc pax.cc pipe.cc reader.cc writer.cc
            USES dsec_tree LibArchive::LibArchive PkgConfig::codecs BZip2::BZip2 Threads::Threads)
