#pragma once

#include <optional>

#include "guest/boot.h"
#include "guest/porter.h"
#include "guest/reclaim.h"

namespace dsec::guest {

// PID 1 of a microVM. It makes the sandbox.
class Init : public Porter {
 public:
  Init();

 private:
  void hear(trunk::Signal signal, std::string_view payload) override;
  void mourn_agent(int status) override;
  bool tend_own(trunk::Report& report) override;

  void boot(const trunk::Boot& boot);
  void start(const trunk::Start& start);

  std::optional<Window> window_;
  Fd cgroup_namespace_;
  std::optional<Reclaim> reclaim_;
};

}  // namespace dsec::guest
