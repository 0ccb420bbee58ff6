#include "cli/interruptions.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <chrono>

#include "cli/console.h"

namespace dsec::cli {
namespace {

bool is_ignored(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Interruptions::Cleanup::Cleanup(Interruptions& interruptions, std::function<void(bool)> step)
    : interruptions_(interruptions) {
  const std::lock_guard lock(interruptions_.mutex_);
  interruptions_.steps_.push_back(std::move(step));
}

// After a signal the lock is never free again, so the program dies of that and of nothing else.
Interruptions::Cleanup::~Cleanup() {
  const std::lock_guard lock(interruptions_.mutex_);
  interruptions_.run_last_step(false);
}

Interruptions::Interruptions() {
  ::sigemptyset(&signals_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // A blocked signal is queued even when it is ignored, which would defeat nohup.
    if (!is_ignored(signal)) ::sigaddset(&signals_, signal);
  }
  signal_fd_.reset(check(::signalfd(-1, &signals_, SFD_CLOEXEC), "watch for signals"));
  sigset_t blocked = signals_;
  ::sigaddset(&blocked, SIGWINCH);  // For a thread that waits for it, no other may take it.
  ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  watcher_ = std::thread([this] { watch(); });
}

Interruptions::~Interruptions() {
  finished_.write.reset();
  watcher_.join();
  ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
}

void Interruptions::shield(const std::function<void()>& work) {
  const std::lock_guard lock(mutex_);
  work();
}

// On a thread of its own, because the main one may be stuck writing to a full pipe.
void Interruptions::watch() {
  std::array<pollfd, 2> waits{{{.fd = signal_fd_.get(), .events = POLLIN}, {.fd = finished_.read.get()}}};
  TEMP_FAILURE_RETRY(::poll(waits.data(), waits.size(), -1));
  signalfd_siginfo received{};
  if (waits[0].revents == 0 || ::read(signal_fd_.get(), &received, sizeof received) < 0) return;

  const std::unique_lock lock(mutex_, std::chrono::seconds(1));
  ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  while (lock && !steps_.empty()) run_last_step(true);
  ::raise(static_cast<int>(received.ssi_signo));
}

void Interruptions::run_last_step(bool is_interrupted) {
  try {
    steps_.back()(is_interrupted);
  } catch (const std::exception&) {
    report(current_error());
  }
  steps_.pop_back();
}

}  // namespace dsec::cli
