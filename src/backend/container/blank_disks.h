#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace dsec::backend {

inline constexpr uint32_t kDiskBlockBytes = 4096;

// Writes empty ext4 file systems. mke2fs runs once for each size, and the few blocks that it wrote are
// copied from then on. Safe across threads.
class BlankDisks {
 public:
  // `file` is empty, and stays sparse. Files inside can take `room` bytes.
  void write(int file, uint64_t room);

 private:
  using Blocks = std::map<uint64_t, std::string>;  // By offset.

  std::shared_ptr<const Blocks> blocks_for(uint64_t room);

  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<const Blocks>> by_room_;
};

// Throws Code::missing_feature if the host has none.
std::string find_mke2fs();

}  // namespace dsec::backend
