#pragma once

#include <memory>
#include <string>
#include <vector>

#include "async/turnstile.h"
#include "node/services.h"

namespace dsec::node {

// One sandbox's link to the gateway. It has none until it gets rules, or another's rules name it.
class SandboxLink {
 public:
  SandboxLink(Services& services, std::string id) : services_(services), id_(std::move(id)) {}

  // To hold across apply(), and the storing of what is applied.
  async::Task<async::Turnstile::Place> wait_for_turn() { return turns_.enter(); }

  // Makes the link if need be.
  async::Task<> apply(const backend::Instance& instance, const Record& record, const Network& wanted);

  // Has a VM's keeper pass the link on to its guest, before any later call. Never throws.
  void hand_on(const backend::Instance& instance) const;

  bool has_been_made() const { return generation_ != 0; }

  // For a sandbox that an earlier node had linked, and when the gateway dies.
  void take_over(bool is_still_linked);
  void note_loss();

  // Throws the platform's error for a command that failed while the link was down.
  void check(const wire::Exit& exit) const;
  void check_since(async::Clock::time_point began) const;  // For anything that failed since then.

  async::Task<std::string> refusals();  // A JSON list.
  async::Task<std::string> remove();    // The same. Never throws.

  async::Task<Fd> borrow_namespace(const backend::Instance& instance);

 private:
  using Time = async::Clock::time_point;

  void check_between(Time began, Time ended) const;
  bool is_up() const { return generation_ != 0 && generation_ == services_.gateway.generation(); }

  Services& services_;
  std::string id_;
  async::Turnstile turns_{1};
  uint64_t generation_ = 0;  // Of the gateway that it was last linked to.
  std::optional<Time> lost_at_;
  std::vector<std::pair<Time, Time>> past_outages_;
};

inline constexpr const char* kNoRefusals = "[]";

}  // namespace dsec::node
