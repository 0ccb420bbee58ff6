#pragma once

#include <csignal>
#include <mutex>
#include <string>
#include <thread>

#include "base/fd.h"
#include "cli/commands.h"

namespace dsec::cli {

// A sandbox that is stopped when this goes out of scope, or when SIGINT, SIGTERM or SIGHUP comes; the
// program then dies of that signal. Make it before any thread, which must inherit its signal mask.
class TemporarySandbox {
 public:
  explicit TemporarySandbox(const Client& client);
  TemporarySandbox(const TemporarySandbox&) = delete;
  TemporarySandbox& operator=(const TemporarySandbox&) = delete;
  ~TemporarySandbox();

  std::string create(const SandboxOptions& options);  // Returns the id. Call it once.

 private:
  void watch_signals();
  void stop();

  const Client& client_;
  sigset_t signals_{};
  Fd signal_fd_;
  Pipe finished_ = make_pipe();
  std::timed_mutex mutex_;  // Held while the sandbox is being created or stopped.
  std::string id_;
  std::thread watcher_;
};

}  // namespace dsec::cli
