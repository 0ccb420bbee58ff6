#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace dsec::cache {

using Chunk = std::shared_ptr<const std::string>;

// The last chunks that were verified, in memory. The kernel reads a chunk in several pieces, and this
// spares all but the first its hash, or its fetch if the disk has no room. Safe across threads.
class RecentChunks {
 public:
  Chunk find(const std::string& pack_id, uint64_t index);  // Null if it is not here.
  Chunk keep(const std::string& pack_id, uint64_t index, std::string contents);

 private:
  using Key = std::pair<uint64_t, std::string>;
  using Entries = std::list<std::pair<Key, Chunk>>;

  std::mutex mutex_;
  Entries entries_;  // Last used first.
  std::map<Key, Entries::iterator> places_;
};

}  // namespace dsec::cache
