#include "image/holds.h"

#include "base/error.h"
#include "base/text.h"
#include "digest/sha256.h"

namespace dsec::image {
namespace {

std::string key_of(const std::string& digest) { return digest.substr(kDigestPrefix.size()); }

}  // namespace

void Holds::inherit(const Described& described) {
  const std::lock_guard lock(mutex_);
  holds_.emplace(described.image.digest, Hold{described});
}

// An image can be published again in other packs. A record names its sandbox's images by digest alone,
// so the old packs serve while any sandbox has them.
std::shared_ptr<const Contents> Holds::take_if_ready(const Described& described) {
  const std::lock_guard lock(mutex_);
  const auto found = holds_.find(described.image.digest);
  if (found == holds_.end()) return nullptr;
  Hold& hold = found->second;
  if (hold.described.packs != described.packs && !hold.is_in_use()) {
    holds_.erase(found);
    return nullptr;
  }
  hold.used_at = Clock::now();
  return hold.contents;
}

void Holds::hold_in_store(const Described& described) {
  const Image& image = described.image;
  doubt(image.digest);
  catalog_.hold(key_of(image.digest), described.pack_ids());
  // Only now can an answer be relied on: a collector may have had the packs since the name was read.
  const auto still = catalog_.named(image.name);
  if ((!still || still->packs != described.pack_ids()) && !described.is_whole_in(objects_)) {
    catalog_.release(key_of(image.digest));
    throw Error(Code::image_not_found, "image " + quote(image.name) + " has just been removed");
  }
  // From here on release_unused() sees to it, whatever fails.
  const std::lock_guard lock(mutex_);
  holds_.emplace(image.digest, Hold{.described = described, .has_metadata = false});
}

std::shared_ptr<const Contents> Holds::take(const Described& described) {
  if (auto contents = take_if_ready(described)) return contents;
  const std::string& digest = described.image.digest;
  const KeyedMutex::Lock one_change(changing_, digest);
  if (auto contents = take_if_ready(described)) return contents;
  const std::optional<Described> older = held(digest);
  if (!older) hold_in_store(described);
  const Described& kept = older ? *older : described;
  auto contents = metadata_.hold(kept, objects_);
  const std::lock_guard lock(mutex_);
  Hold& hold = holds_.try_emplace(digest, Hold{kept}).first->second;
  hold.has_metadata = true;
  return hold.contents = std::move(contents);
}

std::optional<Described> Holds::held(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  const auto found = holds_.find(digest);
  return found == holds_.end() ? std::nullopt : std::optional(found->second.described);
}

bool Holds::has_metadata(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  const auto found = holds_.find(digest);
  return found != holds_.end() && found->second.has_metadata;
}

std::shared_ptr<const void> Holds::keep(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  const auto found = holds_.find(digest);
  return found == holds_.end() ? nullptr : found->second.keepers;
}

std::vector<std::string> Holds::digests() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  all.reserve(holds_.size());
  for (const auto& [digest, hold] : holds_) all.push_back(digest);
  return all;
}

void Holds::release_unused(Clock::duration time) {
  for (const std::string& digest : digests()) {
    const KeyedMutex::Lock one_change(changing_, digest);
    std::unique_lock lock(mutex_);
    const auto found = holds_.find(digest);
    if (found == holds_.end()) continue;
    if (found->second.is_in_use()) found->second.used_at = Clock::now();
    if (found->second.is_in_use() || Clock::now() - found->second.used_at < time) continue;
    const auto released = holds_.extract(found);
    doubtful_.insert(digest);
    lock.unlock();
  }
  release_doubtful();
}

void Holds::doubt(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  doubtful_.insert(digest);
}

// Only after they have left holds_, so that the node never believes in a hold that the store lacks.
void Holds::release_doubtful() {
  std::unique_lock copying(mutex_);
  const std::set<std::string> all = doubtful_;
  copying.unlock();
  for (const std::string& digest : all) {
    const KeyedMutex::Lock one_change(changing_, digest);
    if (!held(digest)) {
      metadata_.release(digest);
      catalog_.release(key_of(digest));
    }
    const std::lock_guard lock(mutex_);
    doubtful_.erase(digest);
  }
}

void Holds::renew() {
  std::set<std::string> all;
  for (const std::string& key : catalog_.held()) all.insert(std::string(kDigestPrefix) + key);
  for (std::string& digest : digests()) all.insert(std::move(digest));
  for (const std::string& digest : all) {
    const KeyedMutex::Lock one_change(changing_, digest);
    if (const auto described = held(digest)) {
      catalog_.hold(key_of(digest), described->pack_ids());
    } else {
      metadata_.release(digest);
      catalog_.release(key_of(digest));
    }
  }
}

}  // namespace dsec::image
