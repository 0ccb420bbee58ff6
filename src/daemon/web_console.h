#pragma once

#include <map>

#include "http/exchange.h"

namespace dsec::daemon {

// Serves the console's files, to anyone: they hold no data, and the page calls the API with a token.
class WebConsole {
 public:
  // Reads them all, so that an upgrade of the files never meets the old process. The directory may be
  // missing.
  explicit WebConsole(const std::string& directory);

  static bool claims(const http::Exchange& exchange);
  async::Task<> serve(http::Exchange& exchange) const;

 private:
  struct File {
    std::string_view type;
    std::string bytes;
  };

  std::map<std::string, File> files_;
};

}  // namespace dsec::daemon
