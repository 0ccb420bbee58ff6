#include "http/server.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "base/error.h"

namespace dsec::http {

using async::Task;

void Server::take_clients(int socket) {
  loop_.spawn(accept_from(socket, listeners_.emplace(listeners_.end(), loop_, socket)));
}

Task<> Server::accept_from(int socket, std::list<async::Watch>::iterator watch) {
  bool was_short = false;
  while (!is_closing_) {
    // By hand, because Asio doesn't promise close-on-exec.
    Fd accepted(::accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (accepted) {
      loop_.spawn(serve(std::move(accepted)));
    } else if (errno == EAGAIN) {
      was_short = false;
      co_await watch->wait(async::Ready::to_read);
    } else {
      if (!std::exchange(was_short, true)) spdlog::warn("{}", system_error("clients must wait").what());
      co_await async::sleep_for(std::chrono::milliseconds(20));
    }
  }
  listeners_.erase(watch);
}

Task<> Server::serve(Fd socket) {
  if (is_closing_) co_return;
  async::Cancellation hangup;
  auto stream = connections_.end();
  try {
    stream = connections_.emplace(connections_.end(), loop_, std::move(socket));
  } catch (const std::exception& error) {
    spdlog::warn("dropped a connection: {}", error.what());
    co_return;
  }
  stream->on_hangup([&hangup] { hangup.request(); });
  co_await serve_connection(*stream, hangup, handler_);
  connections_.erase(stream);
  connection_ended_.set();
}

Task<> Server::close() {
  is_closing_ = true;
  for (async::Watch& listener : listeners_) listener.wake(async::Ready::to_read);
  for (async::Stream& stream : connections_) stream.shut_down();
  while (!connections_.empty()) {
    connection_ended_.clear();
    co_await connection_ended_.wait();
  }
}

}  // namespace dsec::http
