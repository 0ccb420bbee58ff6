dsec_folder(
  SOURCES attributes.cc blob_writer.cc description.cc disk.cc erofs_reader.cc erofs_writer.cc file_pool.cc file_tree.cc fit.cc
          holds.cc index.cc layer_builder.cc local_images.cc maker.cc merge.cc metadata_cache.cc overlaid.cc reference.cc
          replication.cc shared_images.cc shared_names.cc snapshots.cc stacks.cc staged_layer.cc store.cc store_layers.cc
          trimmer.cc upload.cc view.cc volumes.cc
  USES dsec_tree dsec_store dsec_sql Boost::json Threads::Threads)
if(TARGET image_test)
  target_link_libraries(image_test PRIVATE dsec_tar)
endif()
