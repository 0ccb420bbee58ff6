#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace dsec::cache {

using Chunk = std::shared_ptr<const std::string>;

// The chunks that were last used, in memory. Safe across threads.
class RecentChunks {
 public:
  explicit RecentChunks(uint64_t most_bytes) : most_bytes_(most_bytes) {}

  Chunk find(const std::string& pack_id, uint64_t index);  // Null if it is not here.
  Chunk keep(const std::string& pack_id, uint64_t index, std::string contents);
  Chunk take(const std::string& pack_id, uint64_t index);  // As find(), and it is here no more.
  void forget(const std::string& pack_id);
  void clear();

 private:
  using Key = std::pair<uint64_t, std::string>;
  using Entries = std::list<std::pair<Key, Chunk>>;

  Chunk drop(Entries::iterator entry);

  const uint64_t most_bytes_;
  std::mutex mutex_;
  uint64_t bytes_ = 0;
  Entries entries_;  // Last used first.
  std::map<Key, Entries::iterator> places_;
};

}  // namespace dsec::cache
