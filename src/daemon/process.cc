#include "daemon/process.h"

#include <spdlog/spdlog.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "async/watch.h"
#include "base/process.h"

namespace dsec::daemon {

Fd catch_stop_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Fd(check(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "catch signals"));
}

async::Task<> await_signal(async::Loop& loop, int signals) {
  async::Watch watch(loop, signals);
  while (!wait_readable(signals, {})) co_await watch.wait(async::Ready::to_read);
}

void end_within(std::chrono::seconds time) {
  std::thread([time] {
    std::this_thread::sleep_for(time);
    spdlog::warn("ending with calls to the store or the cluster unfinished");
    ::_exit(EXIT_SUCCESS);
  }).detach();
}

http::Limits http_limits(const Config& config, uint64_t open_files) {
  constexpr uint64_t kMostStrangers = 1024;
  return {.header_timeout = async::from_seconds(config.header_timeout),
          .json_timeout = async::from_seconds(config.json_timeout),
          .peer_timeout = async::from_seconds(config.peer_timeout),
          .strangers = std::min(open_files / 4, kMostStrangers)};
}

}  // namespace dsec::daemon
