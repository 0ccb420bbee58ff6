#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "image/file_pool.h"
#include "image/store.h"

namespace dsec::image {

// A tree as one volume that lies on a stack just as it is. It has no name, stays on this node, and is never
// synced: it serves only sandboxes, which a crash of the host ends too.
struct Snapshot {
  std::string id;  // Its metadata's SHA-256.
  Volume volume;
  std::vector<FilePool::Pin> pins;
};

// A snapshot's files go with its last holder. Safe across threads.
class Snapshots {
 public:
  explicit Snapshots(const std::string& directory);

  // With `below`, the result does what both do. It shares that one's data, so it costs only the source's.
  std::shared_ptr<const Snapshot> take(const Source& source, const Snapshot* below = nullptr);

  // One that the node's last process made. Throws if it is gone.
  std::shared_ptr<const Snapshot> open(const std::string& id);

  // A file from another node, whose name stands for its contents. `fill` is called unless it is here already.
  FilePool::Pin take_in(const std::string& name, const std::function<void(int file)>& fill);
  std::string path_of(const std::string& name) const { return pool_->path_of(name); }

  // Between these two calls, files that nothing holds are removed. Outside them they stay, for the sandboxes
  // that outlive the node.
  void begin_collecting();
  void end_collecting() { *is_collecting_ = false; }

 private:
  std::shared_ptr<std::atomic<bool>> is_collecting_ = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<FilePool> pool_;
};

}  // namespace dsec::image
