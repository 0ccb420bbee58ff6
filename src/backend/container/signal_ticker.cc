#include "backend/container/signal_ticker.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace dsec::backend {

SignalTicker::SignalTicker(std::chrono::milliseconds interval) {
  struct sigaction action{};
  action.sa_handler = [](int) {};  // An ignored signal would interrupt nothing.
  check(::sigaction(SIGURG, &action, nullptr), "handle a signal");
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGURG;
  event._sigev_un._tid = ::gettid();
  check(::timer_create(CLOCK_MONOTONIC, &event, &timer_), "make a timer");
  const timespec time{.tv_nsec = std::chrono::nanoseconds(interval).count()};
  const itimerspec times{time, time};
  ::timer_settime(timer_, 0, &times, nullptr);
}

SignalTicker::~SignalTicker() { ::timer_delete(timer_); }

}  // namespace dsec::backend
