#pragma once

#include <list>

#include "async/task.h"

namespace dsec::async {

// A flag that tasks can wait for. It must outlive its waiters.
class Event {
 public:
  void set();
  void clear() { is_set_ = false; }
  bool is_set() const { return is_set_; }

  // False when the time ran out first.
  Task<bool> wait(Duration patience = kForever);

 private:
  struct Waiter;
  bool is_set_ = false;
  std::list<Waiter*> waiters_;
};

Task<> sleep_for(Duration time);

// Lets other tasks have a turn.
Task<> yield();

}  // namespace dsec::async
