#pragma once

#include <map>
#include <memory>
#include <string>

#include "async/turnstile.h"

namespace dsec::node {

// Some work holds one of a few threads for as long as its client takes. One project of the root, with all
// under it, gets three quarters of those, so that its slow clients can't hold up every other's. It lives on
// the loop's thread.
class Portions {
 public:
  struct Portion {
    std::shared_ptr<async::Turnstile> turns;
    async::Turnstile::Place place;
  };

  explicit Portions(size_t threads) : each_(threads * 3 / 4) {}

  async::Task<Portion> take(const std::string& project);  // The root's own work is not held back.

 private:
  size_t each_;
  std::map<std::string, std::weak_ptr<async::Turnstile>> turns_;
};

}  // namespace dsec::node
