#pragma once

#include <list>

#include "vm/boot_watch.h"
#include "vm/desk.h"
#include "vm/dialer.h"
#include "wire/frame.h"

namespace dsec::vm {

// What a keeper does for a full VM from outside, and so with no help from an agent.
class Attendant {
 public:
  explicit Attendant(Machine& machine);

  void begin_boot() { boot_.emplace(machine_); }
  void end_boot();
  bool is_booting() const { return boot_.has_value(); }

  // await_boot, screenshot, input or connect. None of it has been read.
  void take(Fd call) { unread_.push_back({std::move(call)}); }
  bool is_reading() const { return !unread_.empty(); }

  void watch(Polls& polls) const;
  void advance(const Polls& polls);

  // Call this at every turn while the guest runs. Returns when it needs the next, or throws why it won't
  // boot.
  std::optional<Steady::time_point> tend(bool is_paused);

 private:
  struct Unread {
    Fd call;
    std::string bytes;
  };

  bool read(Unread& unread);
  void serve(Fd call, wire::Type type, std::string_view payload);
  void lease_address();

  Machine& machine_;
  Fd dhcp_;
  bool has_leased_ = false;
  std::list<Unread> unread_;
  Desk desk_{machine_};
  Dialer dialer_;
  std::optional<BootWatch> boot_;
  std::vector<Fd> awaiting_boot_;
  Steady::time_point look_at_;
};

}  // namespace dsec::vm
