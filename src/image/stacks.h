#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "image/contents.h"
#include "image/lru_cache.h"

namespace dsec::image {

// Remembers how images were fitted onto each other, for as long as all their Contents live. Safe across
// threads; make it with make_shared.
class Stacks : public std::enable_shared_from_this<Stacks> {
 public:
  explicit Stacks(std::shared_ptr<FilePool> pool) : pool_(std::move(pool)) {}

  std::shared_ptr<const Stack> stack(std::vector<HeldImage> images);

  // Call it after letting go of Contents, so that what was derived from them goes too.
  void sweep();

 private:
  struct Fitted;
  class HeldStack;

  std::shared_ptr<Fitted> fitted_for(const std::vector<HeldImage>& images);

  std::shared_ptr<FilePool> pool_;
  std::mutex mutex_;
  LruCache<std::shared_ptr<Fitted>> fitted_{4096};  // By the keys of the Contents.
};

}  // namespace dsec::image
