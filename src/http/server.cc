#include "http/server.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/process.h"
#include "http/tcp_peer.h"

namespace dsec::http {
namespace {

using async::Task;
using namespace std::chrono_literals;

// Enough for a busy client to show its token, so that a burst of good ones queues and loses none.
constexpr auto kStrangersGrace = 3s;

void cut(Connection& connection) {
  connection.hangup.request();  // First, since the handler may prefer a reset to an orderly end.
  connection.stream.shut_down();
}

}  // namespace

void Server::take_local_clients(int socket) {
  loop_.spawn(accept_from(listeners_.emplace_back(loop_, socket)));
}

void Server::take_remote_clients(int socket, const async::TlsContext* tls) {
  tune_tcp(socket, service_.limits.peer_timeout);
  Listener& listener = listeners_.emplace_back(loop_, socket);
  listener.is_remote = true;
  listener.tls = tls;
  loop_.spawn(accept_from(listener));
  if (!std::exchange(has_remote_listener_, true)) loop_.spawn(drop_vanished_clients());
}

Task<> Server::accept_from(Listener& listener) {
  bool was_short = false;
  while (!closing_.is_set()) {
    if (listener.is_remote && strangers_.size() >= service_.limits.strangers) {
      if (wait_readable(listener.socket, {})) {
        co_await make_room_for_stranger();
      } else {
        co_await listener.watch.wait(async::Ready::to_read);
      }
      continue;
    }
    // By hand, because Asio doesn't promise close-on-exec.
    const int socket = ::accept4(listener.socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
      admit(socket, listener);
    } else if (errno == EAGAIN) {
      was_short = false;
      co_await listener.watch.wait(async::Ready::to_read);
    } else {
      if (!std::exchange(was_short, true)) spdlog::warn("{}", system_error("clients must wait").what());
      co_await async::sleep_for(20ms);
    }
  }
  listeners_.remove_if([&](const Listener& each) { return &each == &listener; });
}

Task<> Server::make_room_for_stranger() {
  Client& oldest = *strangers_.front();
  const async::Duration grace_left = oldest.began + kStrangersGrace - async::Clock::now();
  stranger_left_.clear();
  if (grace_left > 0s) {
    co_await stranger_left_.wait(grace_left);
  } else {
    cut(oldest);
    co_await stranger_left_.wait();
  }
}

void Server::admit(int socket, const Listener& listener) {
  const bool was_full = std::exchange(is_full_, clients_.size() >= service_.limits.connections);
  if (is_full_) {
    if (!was_full)
      spdlog::warn("refusing connections: {} is the most that its limit on open files allows",
                   clients_.size());
    return Fd(socket).reset();
  }
  try {
    clients_.emplace_back(loop_, socket);
  } catch (const std::exception& error) {
    spdlog::warn("dropped a connection: {}", error.what());
    return;
  }
  Client& client = clients_.back();
  client.is_remote = listener.is_remote;
  client.tls = listener.tls;
  if (client.is_remote) {
    client.on_vouched = [this, place = strangers_.insert(strangers_.end(), &client)] {
      strangers_.erase(place);
      stranger_left_.set();
    };
  }
  loop_.spawn(serve(std::prev(clients_.end())));
}

Task<> Server::serve(std::list<Client>::iterator client) {
  co_await serve_connection(*client, service_);
  if (client->on_vouched) client->on_vouched();
  clients_.erase(client);
  client_left_.set();
}

Task<> Server::drop_vanished_clients() {
  const async::Duration timeout = service_.limits.peer_timeout;
  while (!closing_.is_set()) {
    for (Client& client : clients_) {
      if (!client.is_remote || !has_vanished(client.socket, timeout)) continue;
      client.stream.abort();
      client.hangup.request();
    }
    co_await closing_.wait(timeout / 6);
  }
}

void Server::hang_up() {
  closing_.set();
  for (Listener& listener : listeners_) listener.watch.wake(async::Ready::to_read);
  for (Client& client : clients_) cut(client);
}

Task<> Server::close() {
  hang_up();
  while (!clients_.empty()) {
    client_left_.clear();
    co_await client_left_.wait();
  }
}

}  // namespace dsec::http
