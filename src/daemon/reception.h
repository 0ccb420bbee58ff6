#pragma once

#include "daemon/config.h"
#include "daemon/web_console.h"
#include "docker/engine.h"

namespace dsec::daemon {

// Gives each request of a client to the protocol that it is in: Docker's, E2B's, the console's or dsec's own.
class Reception {
 public:
  Reception(foreign::Native native, const Config& config);

  async::Task<> handle(http::Exchange& exchange);
  void open(std::string_view place);  // What sets this process apart on its host, and outlasts a restart.
  void close() {
    native_.stop();
    docker_.close();
  }

 private:
  foreign::Native native_;
  docker::Engine docker_;
  std::unique_ptr<foreign::Protocol> e2b_;
  WebConsole console_;
};

}  // namespace dsec::daemon
