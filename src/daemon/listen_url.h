#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dsec::daemon {

struct ListenUrl {
  enum class Scheme { local, http, https };

  Scheme scheme = Scheme::local;
  std::string place;  // A socket's path, or a host without brackets.
  uint16_t port = 0;

  std::string text() const;
};

// unix:///path, http://host:port or https://host:port. Throws Code::invalid_argument.
ListenUrl parse_listen_url(std::string_view text);

}  // namespace dsec::daemon
