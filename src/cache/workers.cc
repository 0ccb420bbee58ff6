#include "cache/workers.h"

#include <fmt/chrono.h>

#include <cstdio>
#include <thread>
#include <utility>

namespace dsec::cache {
namespace {

constexpr size_t kThreads = 48;
constexpr std::array<size_t, 3> kMostRunning{kThreads, 8, 8};  // By purpose.

}  // namespace

// In the form of the node's own lines.
void warn(const std::string& message) {
  const auto now = std::chrono::system_clock::now();
  const auto milliseconds = now.time_since_epoch() / std::chrono::milliseconds(1) % 1000;
  const std::tm time = fmt::localtime(std::chrono::system_clock::to_time_t(now));
  std::fputs(
      fmt::format("{0:%FT%T}.{1:03}{0:%z} warning dsec-cache: {2}\n", time, milliseconds, message).c_str(),
      stderr);
}

Workers::Workers() {
  for (size_t i = 0; i < kThreads; ++i) std::thread([this] { work(); }).detach();
}

void Workers::add(Purpose purpose, std::function<void()> job) {
  {
    const std::lock_guard lock(mutex_);
    queues_.at(static_cast<size_t>(purpose)).push_back(std::move(job));
  }
  added_.notify_one();
}

void Workers::work() {
  for (std::unique_lock lock(mutex_);;) {
    size_t rank = 0;
    added_.wait(lock, [&] {
      for (rank = 0; rank < queues_.size(); ++rank) {
        if (!queues_[rank].empty() && running_[rank] < kMostRunning[rank]) return true;
      }
      return false;
    });
    std::function<void()> job = std::move(queues_[rank].front());
    queues_[rank].pop_front();
    ++running_[rank];
    lock.unlock();
    try {
      std::exchange(job, nullptr)();
    } catch (const std::exception& error) {
      warn(error.what());
    }
    lock.lock();
    --running_[rank];
  }
}

}  // namespace dsec::cache
