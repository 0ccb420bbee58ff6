#pragma once

#include <chrono>
#include <optional>

#include "guest/calls.h"
#include "guest/waking.h"
#include "trunk/trunk.h"

namespace dsec::guest {

// The guest's end of the line. It passes the node's calls on to the agent, which is its child.
class Porter : private trunk::Trunk::Owner {
 public:
  virtual ~Porter() = default;
  [[noreturn]] void serve();

 protected:
  Porter(Fd line, Places places);

  virtual void hear(trunk::Signal signal, std::string_view payload) = 0;  // Any but hush and wake.
  virtual void mourn_agent(int status) = 0;
  virtual bool tend_own(trunk::Report& report) = 0;  // True if it must be called again.

  void adopt_agent(pid_t agent);
  void tend_in(std::chrono::milliseconds time);
  trunk::Trunk& trunk() { return trunk_; }
  Waking& waking() { return waking_; }
  const Places& places() const { return places_; }

 private:
  void take(trunk::Signal signal, std::string_view payload) override;
  Fd open_call(wire::Type type) override;

  void wake(const trunk::Wake& wake);
  void tell_agent(wire::Type type, std::string_view payload = {}) const;
  void tell_skew() const;
  void freeze_commands(bool are_frozen) const;
  void reap(int options);
  void tend();

  Fd line_;
  Places places_;
  Fd child_signals_;
  trunk::Trunk trunk_{trunk::Trunk::Side::guest, *this};
  Waking waking_;
  pid_t agent_ = 0;
  trunk::Report report_;
  std::optional<std::chrono::steady_clock::time_point> tend_at_;
};

}  // namespace dsec::guest
