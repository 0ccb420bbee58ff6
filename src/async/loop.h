#pragma once

#include <functional>
#include <memory>

#include "async/task.h"

namespace boost::asio {
class io_context;
}

namespace dsec::async {

class Hangups;

class Loop {
 public:
  Loop();
  ~Loop();

  // Runs `main`, and returns when it and all spawned tasks are over.
  void run(Task<> main);

  // The task must handle its own errors: one that escapes comes out of run().
  void spawn(Task<> task);

  // From any thread. Work that comes after run() has returned is dropped.
  void post(std::function<void()> work);

  // From another thread: runs the task on the loop, and waits for it.
  void block_on(Task<> task);

  template <typename T>
  T block_on(Task<T> task) {
    T result{};
    block_on(store(std::move(task), result));
    return result;
  }

  boost::asio::io_context& context() { return *context_; }
  const std::shared_ptr<Hangups>& hangups() { return hangups_; }

 private:
  template <typename T>
  static Task<> store(Task<T> task, T& result) {
    result = co_await std::move(task);
  }

  std::unique_ptr<boost::asio::io_context> context_;
  std::shared_ptr<Hangups> hangups_;
};

}  // namespace dsec::async
