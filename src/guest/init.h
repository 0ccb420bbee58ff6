#pragma once

#include <chrono>
#include <optional>

#include "guest/boot.h"
#include "guest/reclaim.h"
#include "guest/waking.h"
#include "trunk/trunk.h"

namespace dsec::guest {

// PID 1 of a microVM. It makes the sandbox, and passes the node's calls on to the agent there.
class Init : private trunk::Trunk::Owner {
 public:
  Init();
  virtual ~Init() = default;
  [[noreturn]] void serve();

 private:
  void take(trunk::Signal signal, std::string_view payload) override;
  Fd open_call(wire::Type type) override;

  void boot(const trunk::Boot& boot);
  void wake(const trunk::Wake& wake);
  void start(const trunk::Start& start);
  void tell_skew() const;
  void reap(int options);
  void tend();

  Fd line_;
  Fd child_signals_;
  trunk::Trunk trunk_{trunk::Trunk::Side::guest, *this};
  std::optional<Window> window_;
  Fd cgroup_namespace_;
  std::optional<Reclaim> reclaim_;
  Waking waking_;
  pid_t agent_ = 0;
  trunk::Report report_;
  std::optional<std::chrono::steady_clock::time_point> tend_at_;
};

}  // namespace dsec::guest
