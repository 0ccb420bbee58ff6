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

  // The root's own work is not held back. The second throws after a hang-up.
  async::Task<Portion> take(const std::string& project);
  async::Task<Portion> take(const std::string& project, async::Cancellation& hangup, size_t places);

 private:
  size_t each_;
  std::map<std::string, std::weak_ptr<async::Turnstile>> turns_;
};

// Memory for what clients send and the node must hold whole. It is portioned in the same way, and more wait
// in order.
class InputRoom {
 public:
  struct Share {
    void shrink(size_t bytes);

    Portions::Portion portion;
    async::Turnstile::Place place;
  };

  explicit InputRoom(size_t bytes) : portions_(bytes), bytes_(bytes) {}

  async::Task<Share> take(const std::string& project, async::Cancellation& hangup, size_t bytes);

 private:
  Portions portions_;
  async::Turnstile bytes_;
};

}  // namespace dsec::node
