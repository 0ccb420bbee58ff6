#pragma once

#include <functional>
#include <random>

#include "async/stream.h"
#include "async/turnstile.h"
#include "http/exchange.h"
#include "http/limits.h"

namespace dsec::http {

using Handler = std::function<async::Task<>(Exchange&)>;

// What a server's connections share.
struct Service {
  Handler handler;
  Limits limits;
  async::Turnstile large_json{32};
  std::mt19937_64 ids{std::random_device()()};  // Of requests.
};

struct Connection {
  Connection(async::Loop& loop, Fd socket) : stream(loop, std::move(socket)) {}

  async::Stream stream;
  async::Cancellation hangup;
  async::Clock::time_point began = async::Clock::now();
  bool is_remote = false;
  const async::TlsContext* tls = nullptr;
  std::function<void()> on_vouched;  // Set while the client is a stranger.
};

// Serves requests in turn, until either side ends the connection. Never throws.
async::Task<> serve_connection(Connection& connection, Service& service);

}  // namespace dsec::http
