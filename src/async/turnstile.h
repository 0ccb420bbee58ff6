#pragma once

#include <list>
#include <memory>

#include "async/cancellation.h"
#include "async/event.h"

namespace dsec::async {

// Lets tasks in while it has places for them, in the order of their arrival. None may want more than it has.
class Turnstile {
 public:
  struct Leave {
    void operator()(Turnstile* turnstile) const { turnstile->give_back(places); }
    size_t places;
  };
  using Place = std::unique_ptr<Turnstile, Leave>;

  explicit Turnstile(size_t places) : free_(places) {}

  Task<Place> enter();
  Task<Place> enter(Cancellation& cancellation, size_t places = 1);  // Null after that.
  static void shrink(Place& place, size_t places);                   // To at most so many. It may be null.

  // Lets other tasks have a turn. Of those that share this, only so many go on in each round of the loop.
  Task<> yield();

 private:
  struct Waiter {
    size_t places;
    Event turn;
  };

  void give_back(size_t places);

  size_t free_;
  std::list<Waiter*> queue_;
};

}  // namespace dsec::async
