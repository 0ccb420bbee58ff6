#include "cli/temporary_sandbox.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <chrono>

#include "cli/answers.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

// After this a creation is left to the node, which undoes it when the program hangs up.
constexpr std::chrono::seconds kWaitForCreation(1);

bool is_ignored(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

TemporarySandbox::TemporarySandbox(const Client& client) : client_(client) {
  ::sigemptyset(&signals_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A blocked signal is queued even when it is ignored, which would defeat nohup.
    if (!is_ignored(signal)) ::sigaddset(&signals_, signal);
  }
  signal_fd_.reset(check(::signalfd(-1, &signals_, SFD_CLOEXEC), "watch for signals"));
  ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  watcher_ = std::thread([this] { watch_signals(); });
}

TemporarySandbox::~TemporarySandbox() {
  {
    const std::lock_guard lock(mutex_);
    stop();
  }
  finished_.write.reset();
  watcher_.join();
  ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
}

std::string TemporarySandbox::create(const SandboxOptions& options) {
  const std::lock_guard lock(mutex_);
  id_ = text_at(client_.call("POST", "/v1/sandboxes", sandbox_request(options)), "id");
  return id_;
}

// On a thread of its own, because the main one may be stuck writing to a full pipe.
void TemporarySandbox::watch_signals() {
  std::array<pollfd, 2> waits{{{.fd = signal_fd_.get(), .events = POLLIN}, {.fd = finished_.read.get()}}};
  TEMP_FAILURE_RETRY(::poll(waits.data(), waits.size(), -1));
  signalfd_siginfo received{};
  if (waits[0].revents == 0 || ::read(signal_fd_.get(), &received, sizeof received) < 0) return;

  // From here on a second signal ends the program at once, in case the node is stuck.
  ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  const std::unique_lock lock(mutex_, kWaitForCreation);
  if (lock) stop();
  ::raise(static_cast<int>(received.ssi_signo));
}

void TemporarySandbox::stop() {
  if (id_.empty()) return;
  const std::string id = std::exchange(id_, "");
  try {
    client_.call("DELETE", sandbox_target(id));
  } catch (const std::exception&) {
    report(current_error().within("can't stop the sandbox " + id));
  }
}

}  // namespace dsec::cli
