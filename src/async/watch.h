#pragma once

#include <memory>

#include "async/loop.h"

namespace dsec::async {

enum class Ready { to_read, to_write };

// Waits for a descriptor that it doesn't own. One task at a time may wait for each kind of readiness.
class Watch {
 public:
  Watch(Loop& loop, int fd);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // False when the time ran out. True is only a hint: try the call, and wait again if need be.
  Task<bool> wait(Ready ready, Duration patience = kForever);

  // Ends the wait in progress.
  void wake(Ready ready);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace dsec::async
