#pragma once

#include "async/task.h"

namespace dsec::http {

// What a server puts up with. docs/node.md states each.
struct Limits {
  async::Duration header_timeout;
  async::Duration json_timeout;
  async::Duration peer_timeout;
  size_t strangers;               // TCP connections that no handler has vouched for yet.
  size_t connections = SIZE_MAX;  // One more is closed at once.
};

}  // namespace dsec::http
