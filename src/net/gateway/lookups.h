#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "async/loop.h"
#include "async/pool.h"
#include "net/gateway/link.h"

namespace dsec::net {

// Real addresses, as the host resolves them. Sandboxes share the answers for a while.
class Lookups {
 public:
  static constexpr uint32_t kSecondsToKeep = 30;

  struct Result {
    std::vector<Address> addresses;
    std::string failure;       // If there is none.
    bool is_unknown = false;   // The name doesn't exist.
    bool is_too_many = false;  // The sandbox has too many waiting.
  };

  explicit Lookups(async::Loop& loop) : loop_(loop) {}

  // `patience` runs from when anyone began to look. Names from the node's config have threads of their own,
  // which a name server of a sandbox's choice can't hold up.
  async::Task<Result> find(std::shared_ptr<Link> link, std::string name, async::Duration patience,
                           bool is_from_config);

 private:
  struct Entry {
    async::Event is_done;
    Result result;
    async::Clock::time_point began = async::Clock::now();
    async::Clock::time_point expiry = async::Clock::time_point::max();
  };

  std::shared_ptr<Entry> kept(const std::string& name) const;
  static async::Task<> fill(async::Pool& threads, std::shared_ptr<Link> link, async::Turnstile::Place place,
                            std::string name, std::shared_ptr<Entry> entry);

  async::Loop& loop_;
  async::Pool threads_{32};
  async::Pool threads_for_config_{8};
  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace dsec::net
