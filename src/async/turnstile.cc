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
