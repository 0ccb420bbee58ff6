#include "cache/recent_chunks.h"

#include "base/units.h"
#include "store/pack.h"

namespace dsec::cache {
namespace {

constexpr size_t kMostChunks = 64 * kMiB / store::kChunkBytes;

}  // namespace

Chunk RecentChunks::find(const std::string& pack_id, uint64_t index) {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find({index, pack_id});
  if (found == places_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

Chunk RecentChunks::keep(const std::string& pack_id, uint64_t index, std::string contents) {
  Chunk chunk = std::make_shared<const std::string>(std::move(contents));
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = places_.try_emplace({index, pack_id});
  if (is_new) place->second = entries_.emplace(entries_.begin(), place->first, chunk);
  if (entries_.size() > kMostChunks) {
    places_.erase(entries_.back().first);
    entries_.pop_back();
  }
  return chunk;
}

}  // namespace dsec::cache
