#pragma once

#include <list>
#include <memory>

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

 private:
  size_t free_;
  std::list<Event*> queue_;
};

}  // namespace dsec::async
