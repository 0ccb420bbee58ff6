#pragma once

#include <memory>
#include <mutex>

#include "image/disk.h"
#include "image/lru_cache.h"

namespace dsec::backend {

// image::read_disk(), which may reach the store, for each image once. Safe across threads.
class DiskReader {
 public:
  explicit DiskReader(image::Store& images) : images_(images) {}

  std::shared_ptr<const image::Disk> read(const image::Stack& stack);

 private:
  image::Store& images_;
  std::mutex mutex_;
  image::LruCache<std::shared_ptr<const image::Disk>> disks_{256};
};

}  // namespace dsec::backend
