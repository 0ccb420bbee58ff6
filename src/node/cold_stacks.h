#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "async/cancellation.h"
#include "async/pool.h"
#include "async/turnstile.h"
#include "image/image.h"
#include "node/wanted_images.h"

namespace dsec::node {

struct Services;

// Gets a sandbox's images from the shared store or a registry, so that no start's thread waits for those.
// It lives on the loop's thread.
class ColdStacks {
 public:
  explicit ColdStacks(Services& services) : services_(services) {}

  // Pulls the base if that alone is missing, and may be pulled. Null after a cancellation. Work that has
  // begun goes on, so that a retry finds it done.
  async::Task<std::shared_ptr<const image::Stack>> get(const WantedImages& wanted,
                                                       async::Cancellation& cancellation);

 private:
  struct Outcome;
  struct Lane {
    static constexpr size_t kThreads = 16;
    async::Turnstile turns{kThreads};
    async::Pool threads{kThreads};
  };
  using References = std::vector<std::string>;

  async::Task<> gather(WantedImages wanted, std::shared_ptr<Outcome> outcome);
  async::Task<std::shared_ptr<Outcome>> try_stacking(const References& references);
  async::Task<> pull_base(const std::string& base, const image::Maker& maker);

  Services& services_;
  std::map<References, std::shared_ptr<Outcome>> tries_;  // Under way.
  std::multiset<References> wanted_;                      // Once for each caller who waits.
  Lane far_;
  Lane confirmations_;  // So that an absent store doesn't hold up what can start without it.
};

}  // namespace dsec::node
