#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>

namespace dsec::cache {

// Most urgent first.
enum class Purpose { demand, read_ahead, prefetch };

// The threads that wait for the store. Most of them take only what is demanded, so that guesses never make
// a reader queue. They run until the process ends.
class Workers {
 public:
  Workers();

  void add(Purpose purpose, std::function<void()> job);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable added_;
  std::array<std::deque<std::function<void()>>, 3> queues_;  // By purpose.
  std::array<size_t, 3> running_{};
};

// To the node's log.
void warn(const std::string& message);

}  // namespace dsec::cache
