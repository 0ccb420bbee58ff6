#pragma once

#include <chrono>
#include <ctime>

namespace dsec::backend {

// While one lives, its thread gets a harmless signal at each interval, which cuts a long system call short.
class SignalTicker {
 public:
  explicit SignalTicker(std::chrono::milliseconds interval);  // Under a second.
  SignalTicker(const SignalTicker&) = delete;
  SignalTicker& operator=(const SignalTicker&) = delete;
  ~SignalTicker();

 private:
  timer_t timer_{};
};

}  // namespace dsec::backend
