#pragma once

#include <functional>
#include <memory>

#include "async/task.h"

namespace boost::asio {
class thread_pool;
}

namespace dsec::async {

// Threads for work that blocks. It is taken in the order of arrival.
class Pool {
 public:
  explicit Pool(size_t threads);
  ~Pool();

  // Resumes on the loop when `work` is over, and rethrows what it threw.
  Task<> run(std::function<void()> work);

  // For work that nobody waits for. It must not throw.
  void post(std::function<void()> work);

 private:
  std::unique_ptr<boost::asio::thread_pool> threads_;
};

}  // namespace dsec::async
