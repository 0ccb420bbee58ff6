#include "async/loop.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>

#include "async/hangups.h"

namespace dsec::async {

namespace asio = boost::asio;

Loop::Loop()
    : context_(std::make_unique<asio::io_context>(1)), hangups_(std::make_shared<Hangups>(*context_)) {}

Loop::~Loop() = default;

void Loop::run(Task<> main) {
  spawn(std::move(main));
  context_->restart();
  context_->run();
}

void Loop::spawn(Task<> task) {
  asio::co_spawn(*context_, std::move(task), [](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
  });
}

void Loop::post(std::function<void()> work) { asio::post(*context_, std::move(work)); }

void Loop::block_on(Task<> task) { asio::co_spawn(*context_, std::move(task), asio::use_future).get(); }

}  // namespace dsec::async
