#pragma once

#include <functional>
#include <memory>

#include "async/event.h"
#include "async/loop.h"

namespace dsec::async {

// Calls `action` on the loop at that time, unless this is gone by then.
class Alarm {
 public:
  Alarm(Loop& loop, Clock::time_point time, std::function<void()> action) {
    loop.spawn(ring(is_off_, time, std::move(action)));
  }
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { is_off_->set(); }

 private:
  static Task<> ring(std::shared_ptr<Event> is_off, Clock::time_point time, std::function<void()> action) {
    co_await is_off->wait(time - Clock::now());
    if (!is_off->is_set()) action();
  }

  std::shared_ptr<Event> is_off_ = std::make_shared<Event>();
};

}  // namespace dsec::async
