#pragma once

#include <list>
#include <memory>

#include "async/cancellation.h"
#include "async/event.h"

namespace dsec::async {

// Lets so many tasks in at a time, in the order of their arrival.
class Turnstile {
 public:
  struct Leave {
    void operator()(Turnstile* turnstile) const;
  };
  using Place = std::unique_ptr<Turnstile, Leave>;

  explicit Turnstile(size_t places) : free_(places) {}

  Task<Place> enter();
  Task<Place> enter(Cancellation& cancellation);  // Null after that.

  // Lets other tasks have a turn. Of those that share this, only so many go on in each round of the loop.
  Task<> yield();

 private:
  size_t free_;
  std::list<Event*> queue_;
};

}  // namespace dsec::async
