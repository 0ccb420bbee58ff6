#pragma once

#include <mutex>

#include "image/description.h"
#include "sql/database.h"

namespace dsec::image {

// The node's copies of the metadata of shared images, and which of those it holds in the store. It
// survives the node's process, and after a power cut what it lacks is fetched again. Safe across threads.
class MetadataCache {
 public:
  // `most_bytes` bounds the metadata of images that are not held.
  MetadataCache(const std::string& directory, uint64_t most_bytes);

  std::vector<Described> held();  // The latest last.

  // Fetches what is missing or damaged, and records the image as held.
  std::shared_ptr<const Contents> hold(const Described& described, store::Objects& objects);
  void release(const std::string& digest);

  void trim();

 private:
  struct Records {
    explicit Records(const std::string& path);
    std::mutex mutex;
    sql::Database database;
  };

  FilePool::Pin fetch(const std::string& file, const store::Pack& pack, store::Objects& objects);

  uint64_t most_bytes_;
  std::shared_ptr<Records> records_;
  std::shared_ptr<FilePool> pool_;
};

}  // namespace dsec::image
