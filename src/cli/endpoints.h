#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "cli/endpoint.h"

namespace dsec::cli {

// How long one of several endpoints may take to connect, or to tell of its health.
inline constexpr std::chrono::seconds kGatewayPatience(4);

// Takes what parse_endpoint does, or several http(s) URLs with commas between them.
std::vector<Endpoint> parse_endpoints(std::string_view urls);

// The endpoints that a client was given, and which of them it uses. Several are gateways of one cluster.
// Threads may share this.
class Endpoints {
 public:
  using AskHealth = std::function<void(const Endpoint&)>;  // Throws Code::unavailable, unless it is well.

  Endpoints(std::vector<Endpoint> all, AskHealth ask_health);

  size_t size() const { return all_.size(); }
  const Endpoint& current() const { return all_[current_]; }
  std::string urls() const;

  // The one to use. Of several, that is the first in turn that proves well, until doubt(). Throws if none
  // does.
  const Endpoint& choose();
  void doubt() { is_chosen_ = false; }
  void leave(const Endpoint& failed);  // Doubts it, and gives the next one the first turn.

  // For a call that has heard nothing for a while, as is usual for a command. Throws if `endpoint` is
  // silent about its health too, while another is well.
  void check_silence(const Endpoint& endpoint);

 private:
  // Tries `count` of them, from `first` on. Returns why none was well, or else nothing.
  std::string find(size_t first, size_t count);

  std::vector<Endpoint> all_;
  AskHealth ask_health_;
  std::atomic<size_t> current_ = 0;
  std::atomic<bool> is_chosen_ = false;
};

}  // namespace dsec::cli
