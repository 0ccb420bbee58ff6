#include "async/event.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace dsec::async {

namespace asio = boost::asio;

struct Event::Waiter {
  asio::steady_timer timer;
};

void Event::set() {
  is_set_ = true;
  for (Waiter* waiter : waiters_) waiter->timer.cancel();
}

Task<bool> Event::wait(Duration patience) {
  if (is_set_) co_return true;
  Waiter waiter{asio::steady_timer(co_await asio::this_coro::executor)};
  waiter.timer.expires_after(patience);
  const auto place = waiters_.insert(waiters_.end(), &waiter);
  const auto [cancelled] = co_await waiter.timer.async_wait(asio::as_tuple(asio::use_awaitable));
  waiters_.erase(place);
  co_return is_set_ || cancelled;
}

Task<> sleep_for(Duration time) {
  Event never;
  co_await never.wait(time);
}

Task<> yield() {
  const auto executor = co_await asio::this_coro::executor;
  co_await asio::post(executor, asio::use_awaitable);
}

}  // namespace dsec::async
