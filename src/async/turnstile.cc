#include "async/turnstile.h"

namespace dsec::async {

Task<Turnstile::Place> Turnstile::enter() {
  if (free_ > 0) {
    --free_;
  } else {
    Event turn;
    queue_.push_back(&turn);
    co_await turn.wait();
  }
  co_return Place(this);
}

Task<Turnstile::Place> Turnstile::enter(Cancellation& cancellation) {
  if (free_ > 0) co_return co_await enter();
  Event turn;
  bool has_left = false;
  const auto place = queue_.insert(queue_.end(), &turn);
  const Cancellation::Hook hook(cancellation, [&] {
    has_left = !turn.is_set();
    if (has_left) queue_.erase(place);
    turn.set();
  });
  co_await turn.wait();
  co_return Place(has_left ? nullptr : this);
}

Task<> Turnstile::yield() {
  const Place place = co_await enter();
  co_await async::yield();
}

void Turnstile::Leave::operator()(Turnstile* turnstile) const {
  if (turnstile->queue_.empty()) {
    ++turnstile->free_;
  } else {
    turnstile->queue_.front()->set();
    turnstile->queue_.pop_front();
  }
}

}  // namespace dsec::async
