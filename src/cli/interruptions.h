#pragma once

#include <csignal>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fd.h"

namespace dsec::cli {

// Lets the program tidy up before it dies of SIGINT, SIGTERM, SIGHUP or SIGQUIT. A second signal ends it
// at once, in case the node is stuck. Make this before any thread, which must inherit its signal mask.
class Interruptions {
 public:
  // A step that runs once: on a signal, the latest first, or else when this goes out of scope. What it
  // throws is reported.
  class Cleanup {
   public:
    Cleanup(Interruptions& interruptions, std::function<void(bool is_interrupted)> step);
    Cleanup(const Cleanup&) = delete;
    Cleanup& operator=(const Cleanup&) = delete;
    ~Cleanup();

   private:
    Interruptions& interruptions_;
  };

  Interruptions();
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
  ~Interruptions();

  // Runs `work`, whose result a step needs. A signal waits a second for it.
  void shield(const std::function<void()>& work);

 private:
  void watch();
  void run_last_step(bool is_interrupted);

  sigset_t signals_{};
  Fd signal_fd_;
  Pipe finished_ = make_pipe();
  std::timed_mutex mutex_;
  std::vector<std::function<void(bool)>> steps_;
  std::thread watcher_;
};

}  // namespace dsec::cli
