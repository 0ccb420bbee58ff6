#include "node/capacity/gpus.h"

#include <fmt/format.h>

#include <algorithm>

namespace dsec::node {

constexpr size_t kMostWaitingForGpus = 16384;

struct Gpus::Waiter {
  gpu::Mode mode;
  Holder holder;
  async::Event decided;
  Lease lease;
};

Gpus::Gpus(const gpu::Inventory& inventory, size_t sharers) : inventory_(inventory), sharers_(sharers) {
  for (const gpu::Device& device : inventory.devices) uses_.push_back({&device});
}

void Gpus::require_any() const {
  if (!uses_.empty()) return;
  throw Error(Code::unsupported, "gpu was asked for, and this node has no GPU" +
                                     (inventory_.problems.empty() ? "" : ": " + inventory_.problems.front()));
}

async::Task<Gpus::Lease> Gpus::acquire(gpu::Mode mode, Holder holder, async::Cancellation& cancellation) {
  require_any();
  if (waiters_.size() == kMostWaitingForGpus)
    throw Error(Code::overloaded, fmt::format("{} are already waiting for a GPU", kMostWaitingForGpus));
  Waiter waiter{mode, holder};
  const auto place = waiters_.insert(waiters_.end(), &waiter);
  const async::Cancellation::Hook hook(cancellation, [&] { waiter.decided.set(); });
  hand_out();
  co_await waiter.decided.wait();
  if (!waiter.lease) {
    waiters_.erase(place);
    hand_out();  // A device may have been draining for it.
  }
  co_return cancellation.is_requested() ? nullptr : std::move(waiter.lease);
}

Gpus::Lease Gpus::restore(const std::string& name, gpu::Mode mode) {
  const auto found = std::ranges::find(uses_, inventory_.find(name), &Use::device);
  return found == uses_.end() ? nullptr : lend(*found, mode, Holder::sandbox);
}

Gpus::Lease Gpus::lend(Use& use, gpu::Mode mode, Holder holder) {
  size_t& count = holder == Holder::call ? use.calls : use.sandboxes;
  ++count;
  use.is_exclusive = mode == gpu::Mode::exclusive;
  return {use.device, [this, &use, &count](const gpu::Device*) {
            --count;
            if (use.holders() == 0) use.is_exclusive = false;
            hand_out();
          }};
}

Gpus::Use* Gpus::find_room(gpu::Mode mode, const Use* draining) {
  const size_t most = mode == gpu::Mode::shared ? sharers_ : 1;
  Use* fullest = nullptr;
  for (Use& use : uses_) {
    if (&use == draining || use.is_exclusive || use.holders() >= most) continue;
    if (fullest == nullptr || use.holders() > fullest->holders()) fullest = &use;
  }
  return fullest;
}

// Null if sandboxes have them all: to keep calls off those would help nobody.
Gpus::Use* Gpus::soonest_free() {
  Use* found = nullptr;
  for (Use& use : uses_) {
    if (use.sandboxes == 0 && (found == nullptr || use.calls < found->calls)) found = &use;
  }
  return found;
}

void Gpus::hand_out() {
  const Use* draining = nullptr;
  for (auto place = waiters_.begin(); place != waiters_.end();) {
    Waiter& waiter = **place;
    Use* const use = find_room(waiter.mode, draining);
    if (use == nullptr && waiter.mode == gpu::Mode::shared) return;  // Then none is free either.
    if (use == nullptr) {
      if (draining == nullptr) draining = soonest_free();
      ++place;
      continue;
    }
    waiter.lease = lend(*use, waiter.mode, waiter.holder);
    waiter.decided.set();
    place = waiters_.erase(place);
  }
}

}  // namespace dsec::node
