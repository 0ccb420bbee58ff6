#pragma once

#include <chrono>
#include <functional>
#include <list>

#include "trunk/trunk.h"
#include "vm/machine.h"
#include "vm/watchdog.h"

namespace dsec::vm {

// What stands for a VM on the host, whether QEMU runs or not. See vm/plan.h.
class Keeper : private trunk::Trunk::Owner {
 public:
  Keeper(Plan plan, std::vector<Fd> fds);
  virtual ~Keeper() = default;

  void make_template();
  void start();
  [[noreturn]] void serve();  // Throws why the guest has ended.

  // The same with the console's last lines, and with the blame only where the sandbox has had a hand in it.
  Error explain(const Error& error);
  void leave_word(const Error& ending) const;

 private:
  using Steady = std::chrono::steady_clock;

  void take(trunk::Signal signal, std::string_view payload) override;
  Fd swap_for_connection(int call) override;

  void boot();
  void await(trunk::Signal signal, std::chrono::microseconds patience, const char* what);
  void wake(bool is_new_sandbox);
  void greet(bool is_new_sandbox);
  void put_to_sleep(Machine::Keeping keeping);

  bool dispatch(Fd& call);
  void answer(int call, wire::Type type);
  void lend_files(int call);
  bool is_needed_awake() const;
  std::optional<Steady::time_point> keep_time();

  Machine machine_;
  trunk::Trunk trunk_{trunk::Trunk::Side::host, *this};
  Watchdog watchdog_;
  std::list<Fd> arriving_;
  std::optional<trunk::Signal> awaited_;
  uint64_t hushes_ = 0;
  bool has_been_used_ = false;
  bool is_paused_ = false;  // Between stop_clock and start_clock. Then it sleeps whenever it can.
  uint64_t demands_ = 0;    // These two as last seen.
  uint64_t replies_ = 0;
  Steady::time_point change_at_;  // From then on, it may fall asleep or try to wake.
  std::chrono::seconds after_failure_{};
  Steady::time_point accept_at_;
};

}  // namespace dsec::vm
