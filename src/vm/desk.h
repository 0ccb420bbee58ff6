#pragma once

#include <deque>
#include <list>

#include "vm/guest_time.h"
#include "vm/machine.h"
#include "wire/input.h"

namespace dsec::vm {

Fd take_screenshot(Machine& machine, const char* format = "png");  // Of a QEMU that is there.

// A full VM's keyboard and mouse. Their queues hold a few events and drop the rest, so each step waits until
// the guest has had the time to take the last. An input goes on if its caller leaves.
class Desk {
 public:
  explicit Desk(Machine& machine) : machine_(machine) {}

  void take(Fd call, wire::Input input);

  // Call this at every turn while the guest is to run. Returns when it needs the next.
  std::optional<Steady::time_point> tend();

 private:
  struct Job {
    wire::Input input;
    std::vector<Fd> callers;
    size_t done = 0;
  };

  void aim(wire::Input& input);
  bool has_digested(bool is_before_pause);
  void perform(const wire::Step& step);
  void let_go(std::span<const wire::Step> undone);
  void finish(const std::optional<Error>& failure);

  Machine& machine_;
  std::list<Job> jobs_;
  std::deque<std::pair<std::string, std::optional<Error>>> finished_;
  std::optional<wire::Step::Kind> digesting_;
  std::chrono::milliseconds least_for_step_{};
  GuestTime since_step_;
  Steady::time_point look_at_;
};

}  // namespace dsec::vm
