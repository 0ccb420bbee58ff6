#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "async/tls.h"
#include "daemon/config.h"
#include "daemon/tcp_listener.h"
#include "daemon/unix_listener.h"
#include "http/server.h"

namespace dsec::daemon {

// Where clients connect, and with what. The caller holds the lock of the data directory.
class Entrances {
 public:
  explicit Entrances(const Config& config);

  const std::string& admin_token() const { return admin_token_; }

  // Hands the sockets to `server`, which this object must outlive, and gives their URLs.
  std::vector<std::string> open_to(http::Server& server) const;

 private:
  std::list<UnixListener> local_;
  std::vector<TcpListener> remote_;
  std::optional<async::TlsContext> tls_;
  std::string admin_token_;
};

}  // namespace dsec::daemon
