#pragma once

// clang-format off: Boost 1.81's awaitable.hpp uses std::exchange without including it.
#include <utility>
#include <boost/asio/awaitable.hpp>
// clang-format on
#include <chrono>

// The node's state lives on one thread, in coroutines. Work that blocks goes to a Pool.
//
// g++ 12 destroys some temporaries twice when their statement holds a co_await: a lambda, an aggregate,
// and the value of `throw co_await`. Name such a value first, unless destroying it does nothing. It may
// also work out the arm of a `?:` that was not chosen.
namespace dsec::async {

template <typename T = void>
using Task = boost::asio::awaitable<T>;

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
inline constexpr Duration kForever = Duration::max();

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace dsec::async
