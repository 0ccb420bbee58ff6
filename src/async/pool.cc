#include "async/pool.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace dsec::async {
namespace {

Task<> as_task(const std::function<void()>& work) {
  work();
  co_return;
}

}  // namespace

Pool::Pool(size_t threads) : threads_(std::make_unique<boost::asio::thread_pool>(threads)) {}

Pool::~Pool() = default;

Task<> Pool::run(std::function<void()> work) {
  co_await boost::asio::co_spawn(*threads_, as_task(work), boost::asio::use_awaitable);
}

void Pool::post(std::function<void()> work) { boost::asio::post(*threads_, std::move(work)); }

}  // namespace dsec::async
