#include "async/turnstile.h"

namespace dsec::async {

Task<Turnstile::Place> Turnstile::enter() {
  Cancellation never;
  co_return co_await enter(never);
}

Task<Turnstile::Place> Turnstile::enter(Cancellation& cancellation, size_t places) {
  Turnstile* entered = this;
  if (queue_.empty() && places <= free_) {
    free_ -= places;
  } else {
    Waiter waiter{places};
    const auto position = queue_.insert(queue_.end(), &waiter);
    const Cancellation::Hook hook(cancellation, [&] {
      if (waiter.turn.is_set()) return;
      entered = nullptr;
      queue_.erase(position);
      waiter.turn.set();
      give_back(0);  // Those behind it may want less.
    });
    co_await waiter.turn.wait();
  }
  co_return Place(entered, Leave{places});
}

void Turnstile::shrink(Place& place, size_t places) {
  if (!place) return;
  size_t& held = place.get_deleter().places;
  if (places < held) place->give_back(std::exchange(held, places) - places);
}

Task<> Turnstile::yield() {
  const Place place = co_await enter();
  co_await async::yield();
}

void Turnstile::give_back(size_t places) {
  free_ += places;
  while (!queue_.empty() && queue_.front()->places <= free_) {
    free_ -= queue_.front()->places;
    queue_.front()->turn.set();
    queue_.pop_front();
  }
}

}  // namespace dsec::async
