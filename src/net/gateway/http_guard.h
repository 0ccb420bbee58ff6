#pragma once

#include <boost/beast/core/flat_buffer.hpp>
#include <functional>
#include <string>

#include "async/stream.h"
#include "async/turnstile.h"

namespace dsec::net {

// Passes plain HTTP requests on, each written out anew so that the server reads it as it was judged. Every
// request on a connection has a Host of its own.
struct HttpGuard {
  async::Stream& client;
  async::Stream& server;
  async::Turnstile& turns;

  // The name is empty if the request has none.
  std::function<bool(const std::string& name)> accept_name;

  // Waits for the first answer, and says whether that is "101 Switching Protocols".
  std::function<async::Task<bool>()> has_switched;

  // If the server is a proxy: "http://HOST:PORT", and any Proxy-Authorization.
  std::string origin;
  std::string authorization;

  // Throws Code::invalid_argument for what is no plain HTTP.
  // Up to the client's end. False if it stopped before that. `received` holds what has been read already.
  async::Task<bool> run(boost::beast::flat_buffer& received) const;
};

// Opens a tunnel through the proxy at the other end, or throws why not.
async::Task<> ask_for_tunnel(async::Stream& proxy, std::string authority, std::string authorization);

}  // namespace dsec::net
