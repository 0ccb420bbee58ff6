#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "async/cancellation.h"
#include "async/event.h"
#include "gpu/inventory.h"

namespace dsec::node {

// Hands out the node's GPUs, in the order of asking. It lives on the loop's thread.
//
// Sharers are packed, so that whole devices stay free. While someone waits for a whole one, the device that
// will soonest be free takes no more sharers.
class Gpus {
 public:
  enum class Holder { call, sandbox };  // A sandbox may keep its device for hours.

  struct Use {
    const gpu::Device* device = nullptr;
    size_t calls = 0;
    size_t sandboxes = 0;
    bool is_exclusive = false;

    size_t holders() const { return calls + sandboxes; }
  };

  // The device is held until the last copy goes.
  using Lease = std::shared_ptr<const gpu::Device>;

  Gpus(const gpu::Inventory& inventory, size_t sharers);

  void require_any() const;  // Throws Code::unsupported.

  // Null after a cancellation. Throws Code::overloaded if too many wait.
  async::Task<Lease> acquire(gpu::Mode mode, Holder holder, async::Cancellation& cancellation);

  // For a sandbox that the node's last process gave it to, or a sandbox's grader. Null if there is no such
  // device any more.
  Lease restore(const std::string& name, gpu::Mode mode);

  const std::vector<Use>& uses() const { return uses_; }
  size_t sharers() const { return sharers_; }
  size_t waiting() const { return waiters_.size(); }

 private:
  struct Waiter;

  Lease lend(Use& use, gpu::Mode mode, Holder holder);
  Use* find_room(gpu::Mode mode, const Use* draining);
  Use* soonest_free();
  void hand_out();

  const gpu::Inventory& inventory_;
  size_t sharers_;
  std::vector<Use> uses_;
  std::list<Waiter*> waiters_;
};

}  // namespace dsec::node
