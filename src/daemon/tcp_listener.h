#pragma once

#include <vector>

#include "base/fd.h"
#include "daemon/listen_url.h"

namespace dsec::daemon {

// A non-blocking, listening socket for each address of a URL's host.
struct TcpListener {
  explicit TcpListener(const ListenUrl& wanted);

  ListenUrl url;  // With the port that the kernel chose for 0.
  std::vector<Fd> sockets;
  bool is_loopback = true;
};

}  // namespace dsec::daemon
