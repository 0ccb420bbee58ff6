#pragma once

#include <mutex>
#include <string>

#include "image/blob_writer.h"
#include "image/contents.h"
#include "image/file_tree.h"
#include "image/store.h"

namespace dsec::image {

// A source that was read to its end: its contents are in a draft, and its tree is in memory.
class StagedLayer final : public Staged {
 public:
  StagedLayer(FilePool& pool, const std::string& at, const Source& source, BlobUse use);

  std::optional<File> open(const std::string& path) override;

  // Each ends its use.
  StoredLayer keep_in(FilePool& pool, FilePool::Durability durability);
  StoredLayer upload_to(store::Objects& objects, store::Catalog& catalog);

 private:
  std::string write_metadata(LayerInfo& info);

  const FilePool& pool_;
  FilePool::Draft blob_;
  std::mutex mutex_;  // Even a look at the tree can change it.
  FileTree tree_;
};

}  // namespace dsec::image
