#include "cache/recent_chunks.h"

namespace dsec::cache {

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
  if (!is_new) return chunk;
  place->second = entries_.emplace(entries_.begin(), place->first, chunk);
  for (bytes_ += chunk->size(); bytes_ > most_bytes_;) drop(std::prev(entries_.end()));
  return chunk;
}

Chunk RecentChunks::take(const std::string& pack_id, uint64_t index) {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find({index, pack_id});
  return found == places_.end() ? nullptr : drop(found->second);
}

void RecentChunks::forget(const std::string& pack_id) {
  const std::lock_guard lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const auto entry = next++; entry->first.second == pack_id) drop(entry);
  }
}

void RecentChunks::clear() {
  const std::lock_guard lock(mutex_);
  while (!entries_.empty()) drop(entries_.begin());
}

Chunk RecentChunks::drop(Entries::iterator entry) {
  Chunk chunk = std::move(entry->second);
  bytes_ -= chunk->size();
  places_.erase(entry->first);
  entries_.erase(entry);
  return chunk;
}

}  // namespace dsec::cache
