#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "cli/relay.h"

namespace dsec::cli {

// Where a node listens.
struct Endpoint {
  std::string url;
  std::string socket_path;  // Empty for TCP.
  std::string host;
  std::string port;
  std::string authority = "localhost";  // For the Host header.
  bool has_tls = false;
  std::string ca_file;                        // What to trust, in place of the system's certificates.
  bool has_peers = false;                     // It is one of several.
  std::chrono::seconds connect_patience{10};  // And as long again for TLS.

  bool is_local() const { return !socket_path.empty(); }
};

// Takes unix:///path and http(s)://host[:port].
Endpoint parse_endpoint(std::string_view url);

// A blocking socket. Throws Code::unavailable, saying what the user can do.
//
// TCP notices in 30 seconds that an idle connection is dead, but retries unsent data for many minutes. With
// `breaks_on_stall` that has 30 seconds too, even if the node is only slow to read.
// `tls_cut` is for start_tls.
Fd connect_to(const Endpoint& endpoint, bool breaks_on_stall = false, const CutFlag& tls_cut = {});

}  // namespace dsec::cli
