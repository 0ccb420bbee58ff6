#pragma once

#include <mutex>
#include <optional>

#include "image/contents.h"
#include "image/index.h"
#include "image/lru_cache.h"
#include "image/reference.h"

namespace dsec::image {

// The images whose files are all in the node's directory. Safe across threads.
class LocalImages {
 public:
  // Removes what an interrupted import left.
  explicit LocalImages(const std::string& directory);

  const std::shared_ptr<FilePool>& pool() const { return pool_; }

  // These three never wait for a change to reach the disk.
  std::optional<HeldImage> take(const Reference& reference);
  std::vector<Image> look_up(const Reference& reference);
  std::vector<Image> named(const std::string& name) { return index_->named(name); }
  std::vector<Image> list() { return index_->all(); }

  void put(const Image& image, const std::vector<FilePool::Pin>& pins);
  void put_unnamed(const Image& image, std::vector<FilePool::Pin> pins);  // Until this is destroyed.
  bool erase(const std::string& name, const std::string& digest);  // If it has that one, or any for "".

  std::optional<StoredLayer> conversion(const std::string& source);
  void put_conversion(const StoredLayer& layer);

  // Of the conversions that no image has come to use.
  store::Collected collect(bool is_dry_run);

  std::shared_ptr<const Contents> contents_of(const std::string& digest,
                                              std::vector<FilePool::Pin> pins) const;

 private:
  std::shared_ptr<const Contents> pin_contents(const std::string& digest);
  void change_name(const std::string& name, const std::function<void()>& change);

  std::shared_ptr<Index> index_;
  std::shared_ptr<FilePool> pool_;

  std::mutex change_mutex_;  // Taken before mutex_.
  std::mutex mutex_;         // For what follows. Never held while waiting for a write.
  std::map<std::string, HeldImage> unnamed_;
  std::optional<HeldImage> leaving_;
  LruCache<HeldImage> taken_{4096};  // By reference.
};

}  // namespace dsec::image
