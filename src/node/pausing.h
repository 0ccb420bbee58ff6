#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "async/turnstile.h"
#include "node/services.h"

namespace dsec::node {

// Pauses and resumes one sandbox, a change at a time. Only the kernel records a pause, so the agent's
// clock stands only while the commands are frozen, and a new node stops it again where they are.
class Pausing {
 public:
  using Instance = std::shared_ptr<const backend::Instance>;

  Pausing(Services& services, bool is_frozen) : services_(services), is_paused_(is_frozen) {}

  // Returns when its memory has been reclaimed, or it has been resumed. Repeats all steps if it is paused.
  async::Task<> pause(Instance instance);
  async::Task<> freeze(Instance instance);     // Its first step alone.
  async::Task<> take_over(Instance instance);  // Finishes a pause of an earlier node, or undoes its hold.

  // Runs `work` on a thread while the commands are frozen, and calls wait. A pause goes on afterwards.
  using Work = std::function<void(const std::function<bool()>& is_wanted)>;
  async::Task<> hold_still(Instance instance, const Work& work);

  // Its memory comes back in the background.
  async::Task<> resume(Instance instance);

  // For a sandbox that was killed. No pause takes effect after this.
  async::Task<> release(Instance instance);

  bool is_paused() const { return is_paused_; }
  bool is_brief() const { return is_brief_; }          // It is only held still, and goes on by itself.
  std::optional<async::Duration> since_pause() const;  // Zero during one; null if there has been none.
  std::optional<uint64_t> reclaimed_bytes() const { return reclaimed_bytes_; }  // By this pause.
  std::function<bool()> until_next_change() const;  // It may be asked on any thread.

 private:
  async::Task<> freeze_in_turn(const Instance& instance);
  async::Task<> thaw_in_turn(const Instance& instance);

  Services& services_;
  async::Turnstile turns_{1};
  bool is_paused_;
  bool is_brief_ = false;
  bool is_released_ = false;
  std::optional<async::Clock::time_point> resumed_at_;
  std::optional<uint64_t> reclaimed_bytes_;
  std::shared_ptr<std::atomic<uint64_t>> changes_ = std::make_shared<std::atomic<uint64_t>>();
};

}  // namespace dsec::node
