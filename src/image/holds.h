#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "image/keyed_mutex.h"
#include "image/metadata_cache.h"

namespace dsec::image {

// The shared images that this node may be reading. Each is held in the store, so that no node collects
// it, and has its metadata here, so that it starts with no word to the store. Safe across threads.
class Holds {
 public:
  using Clock = std::chrono::steady_clock;

  Holds(MetadataCache& metadata, store::Objects& objects, store::Catalog& catalog)
      : metadata_(metadata), objects_(objects), catalog_(catalog) {}

  void inherit(const Described& described);  // From the node's last process.

  std::shared_ptr<const Contents> take(const Described& described);
  std::optional<Described> held(const std::string& digest);
  bool has_metadata(const std::string& digest);  // And so needs no store to be taken.

  // Counts as a use, though it doesn't look at the metadata. Null if the image is not held.
  std::shared_ptr<const void> keep(const std::string& digest);

  // Lets go of those that nothing has used for that long.
  void release_unused(Clock::duration time);

  // Also releases what the store has of a process that died before it recorded that.
  void renew();

 private:
  struct Hold {
    Described described;
    bool has_metadata = true;
    std::shared_ptr<const Contents> contents;  // Null until this process has checked the metadata.
    std::shared_ptr<const void> keepers = std::make_shared<char>();
    Clock::time_point used_at = Clock::now();

    bool is_in_use() const { return contents.use_count() > 1 || keepers.use_count() > 1; }
  };

  std::shared_ptr<const Contents> take_if_ready(const Described& described);
  void hold_in_store(const Described& described);
  void doubt(const std::string& digest);
  void release_doubtful();
  std::vector<std::string> digests();

  MetadataCache& metadata_;
  store::Objects& objects_;
  store::Catalog& catalog_;
  KeyedMutex changing_;  // By digest. Taken before mutex_.
  std::mutex mutex_;
  std::map<std::string, Hold> holds_;  // By digest.
  std::set<std::string> doubtful_;     // The store may have these though holds_ has not, after a failure.
};

}  // namespace dsec::image
