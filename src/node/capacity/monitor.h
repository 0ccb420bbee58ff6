#pragma once

#include <atomic>
#include <memory>
#include <set>

#include "async/event.h"
#include "backend/backend.h"
#include "node/capacity/room.h"
#include "node/capacity/settings.h"

namespace dsec::node {

struct Services;

// What the node knows of one sandbox's work.
struct Vitals {
  using Time = async::Clock::time_point;

  std::weak_ptr<const backend::Instance> instance;
  std::string job;
  Time began = async::Clock::now();
  bool yields = false;                  // Its work holds nobody up.
  std::atomic<bool> has_calls = false;  // Read by a reclaim.
  Time drained_until;                   // It has given what it can, for now.
  backend::Pulse pulse;
  uint64_t most_bytes = 0;  // That it has been seen to hold.
  Time computed_at;
  Time idle_since = async::Clock::now();
  Time tend_at = idle_since;
};

// Tends the sandboxes, tells Admission how the node is doing, and takes memory from the longest idle when it
// runs short. It lives on the loop's thread, and sleeps while no sandbox has a process.
class Monitor {
 public:
  Monitor(Services& services, const CapacitySettings& settings);

  async::Task<> run();  // Until stop().
  void stop();
  void wake();  // There is something new to watch.

  void add(const std::shared_ptr<Vitals>& vitals);
  void remove(const std::shared_ptr<Vitals>& vitals) { all_.erase(vitals); }
  void note_calls(Vitals& vitals, bool are_in_progress);

  bool is_short_of_memory() const { return is_short_; }  // Safe across threads.

  // As of its last look: the shares of the memory, and of the sandboxes that may be busy.
  double memory_in_use() const { return memory_in_use_; }
  double cpu_in_use() const { return cpu_in_use_; }

 private:
  async::Task<> look();
  async::Task<> tend_those_due();
  void judge(const backend::HostMemory& memory);
  void learn_habits();
  async::Task<> rest();
  async::Task<> reclaim();
  async::Task<> reclaim_from(Vitals& vitals);
  std::shared_ptr<Vitals> longest_idle() const;
  Room room_of(const backend::HostMemory& memory) const;

  Services& services_;
  CapacitySettings settings_;
  std::set<std::shared_ptr<Vitals>> all_;
  Room room_;
  double memory_in_use_ = 0;
  double cpu_in_use_ = 0;
  std::atomic<bool> is_short_ = false;
  async::Event woken_;
  async::Clock::time_point warns_again_at_;
  async::Clock::time_point measured_at_;
  async::Clock::time_point learns_again_at_;
  bool is_behind_ = false;
  bool is_dozing_ = false;
  bool is_reclaiming_ = false;
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace dsec::node
