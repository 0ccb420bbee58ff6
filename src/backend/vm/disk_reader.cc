#include "backend/vm/disk_reader.h"

#include "image/contents.h"

namespace dsec::backend {

std::shared_ptr<const image::Disk> DiskReader::read(const image::Stack& stack) {
  const std::string& key = stack.contents[0]->key;
  std::unique_lock lock(mutex_);
  if (const auto* const known = disks_.find(key)) return *known;
  lock.unlock();
  auto disk = std::make_shared<const image::Disk>(image::read_disk(images_, stack));
  lock.lock();
  if (disks_.find(key) == nullptr) disks_.insert(key, disk);
  return disk;
}

}  // namespace dsec::backend
