// The part of Sandbox that changes its rules and its link.

#include <spdlog/spdlog.h>

#include "node/sandbox.h"

namespace dsec::node {

using async::Task;

constexpr async::Duration kLongestRetryPause = std::chrono::seconds(30);

Task<> Sandbox::store_network(const Network& network) {
  co_await services_.record_writes.run([&] { services_.records.set_network(record_.id, network); });
}

// The record goes first, so that the next node finishes what this one began.
Task<> Sandbox::change_network(const Network* wanted) {
  const Activity activity(*this);
  co_await wait_until_running(async::kForever);
  const bool can_be_linked = co_await has_level(3);
  const auto turn = co_await link.wait_for_turn();
  if (record_.end) throw error_of_ended(record_);
  if (wanted == nullptr ? record_.network.is_linked : !wanted->is_linked && !record_.network.is_linked)
    co_return;
  if (!can_be_linked)
    throw Error(Code::unsupported,
                "sandbox " + record_.id + " was started by an older dsec, which has no network rules");
  Network network = wanted == nullptr ? record_.network : *wanted;
  network.is_linked = true;
  co_await store_network(network);
  // From here on, a gateway that dies brings restore_link() in line behind this.
  record_.network.is_linked = true;
  std::optional<Error> failure;
  try {
    co_await link.apply(*instance_, record_, network);
    record_.network = std::move(network);
    co_return;
  } catch (const Error& error) {
    failure = record_.end ? error_of_ended(record_) : error;
  }
  record_.network.is_linked = link.has_been_made();
  co_await store_network(record_.network);
  throw Error(*failure);
}

Task<> Sandbox::restore_link() {
  for (async::Duration pause = kCheckInterval; !is_detached_;
       pause = std::min(2 * pause, kLongestRetryPause)) {
    try {
      const auto turn = co_await link.wait_for_turn();
      if (instance() && record_.network.is_linked) co_await link.apply(*instance_, record_, record_.network);
      co_return;
    } catch (const std::exception& error) {
      if (!record_.end) spdlog::warn("{} has no network yet: {}", record_.id, error.what());
    }
    co_await is_let_go_.wait(pause);
  }
}

}  // namespace dsec::node
