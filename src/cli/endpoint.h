#pragma once

#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec::cli {

// Where a node listens.
struct Endpoint {
  std::string url;
  std::string socket_path;  // Empty for TCP.
  std::string host;
  std::string port;
  std::string authority = "localhost";  // For the Host header.
};

// Takes unix:///path and http://host[:port].
Endpoint parse_endpoint(std::string_view url);

// A blocking socket. Throws Code::unavailable, saying what the user can do.
Fd connect_to(const Endpoint& endpoint);

}  // namespace dsec::cli
