#pragma once

#include <chrono>
#include <functional>
#include <list>

#include "trunk/trunk.h"
#include "vm/attendant.h"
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
  void make_spare();          // Of one that has started.
  [[noreturn]] void serve();  // Throws why the guest has ended.

  // The same with the console's last lines, and with the blame only where the sandbox has had a hand in it.
  Error explain(const Error& error);
  void leave_word(const Error& ending);

 private:
  // In keeper.cc: the guest's life.
  void take(trunk::Signal signal, std::string_view payload) override;
  void boot();
  void await(trunk::Signal signal, std::chrono::microseconds patience, const char* what);
  void wake(bool is_new_sandbox);
  void greet(bool is_new_sandbox);
  void welcome(std::string_view name);
  void lose_agent();
  void put_to_sleep(Machine::Keeping keeping);
  bool is_needed_awake() const;
  std::optional<Steady::time_point> keep_time();

  // In keeper_calls.cc: the node's calls.
  Fd swap_for_connection(int call) override;
  bool dispatch(Fd& call);
  bool answer(int call, wire::Type type);
  Error agent_is_away();
  void stand_in_for_agent(Fd call, wire::Type type);
  std::optional<Steady::time_point> tend_held_calls();
  void lend_files(int call, Machine::Keeping keeping);

  Machine machine_;
  trunk::Trunk trunk_{trunk::Trunk::Side::host, *this};
  Watchdog watchdog_;
  std::optional<Attendant> attendant_;  // Of a full VM.
  std::list<Fd> arriving_;
  std::list<Fd> held_;  // Until the agent is back.
  GuestTime without_agent_;
  bool has_agent_ = true;  // On the line. A full VM's comes and goes.
  std::string agents_name_;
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

// Otherwise the guest is as it was, running or asleep, and may be tried again.
inline bool is_fatal(const Error& error) {
  return error.code() == Code::unreadable_data || error.code() == Code::sandbox_crashed ||
         error.code() == Code::sandbox_lost;
}

}  // namespace dsec::vm
