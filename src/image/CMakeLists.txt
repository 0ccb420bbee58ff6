dsec_folder(
  SOURCES attributes.cc blob_writer.cc build.cc erofs_reader.cc erofs_writer.cc file_pool.cc file_tree.cc
          fit.cc index.cc layer_builder.cc reference.cc store.cc volumes.cc
  USES dsec_tar dsec_tree dsec_store dsec_sql Threads::Threads)
