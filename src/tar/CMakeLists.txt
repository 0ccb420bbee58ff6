pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libisal libzstd liblzma)
dsec_folder(SOURCES acl_text.cc decompress.cc feed.cc member.cc pax.cc pipe.cc reader.cc writer.cc
            USES dsec_tree LibArchive::LibArchive PkgConfig::codecs Threads::Threads)
