#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "wire/messages.h"

// How a node talks to dsec-gateway, which may be of an earlier release: so messages only gain fields.
//
// A call is one connection to the gateway's socket. The node sends one byte with any descriptor, then a
// `data` frame with a Request. The gateway answers `done` with a Reply, or `failure`.
namespace dsec::net {

constexpr size_t kMostRefusals = 256;  // Kinds that are kept for a sandbox.

inline constexpr int kListenerFd = 3;  // Bound, and not yet listening.
inline constexpr int kStartFd = 4;     // Gets a `done` or `failure` frame.

struct Request {
  enum class Action : uint8_t {
    // With `ids`, the node's settings and its data directory. Drops the links of all others, and replies with
    // the ids that have one. The gateway ends once this connection is closed and no link is left.
    greet = 0,
    link = 1,    // With `id`, `grants`, and the sandbox's network namespace.
    change = 2,  // With `id` and `grants`. Connections that they don't allow are cut before the reply.
    report = 3,  // With `id`. Replies with its refusals.
    unlink = 4,  // The same, and forgets the sandbox.
  };

  Action action = Action::greet;
  std::string id;
  std::vector<std::string> grants;

  std::vector<std::string> ids;
  std::string sandbox_addresses;
  std::vector<std::string> closed;
  std::string proxy;
  std::vector<std::string> no_proxy;
  std::string pypi_index;
  std::string pypi_ca_file;

  auto fields() {
    return std::tie(action, id, grants, ids, sandbox_addresses, closed, proxy, no_proxy, pypi_index,
                    pypi_ca_file);
  }
};

struct Reply {
  std::vector<std::string> ids;
  std::string refusals;  // A JSON list, as the API gives it.

  auto fields() { return std::tie(ids, refusals); }
};

}  // namespace dsec::net
