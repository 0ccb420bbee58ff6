#pragma once

#include <string>

#include "guest/porter.h"

namespace dsec::guest {

// In a full VM, under systemd. Its agent sees the system's own files, processes and network. If that dies, so
// does this, and systemd starts both again.
class Service : public Porter {
 public:
  Service();

 private:
  void hear(trunk::Signal signal, std::string_view payload) override;
  void mourn_agent(int status) override;
  bool tend_own(trunk::Report& report) override;

  std::string name_;
  bool is_welcome_ = false;
  std::chrono::microseconds used_{};  // By the commands, until the next.
  std::chrono::steady_clock::time_point tended_at_;
};

}  // namespace dsec::guest
