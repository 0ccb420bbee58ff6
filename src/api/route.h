#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/reply.h"
#include "http/exchange.h"
#include "node/node.h"

namespace dsec::builder {
class Builds;
}

namespace dsec::fncall {
class Service;
}

namespace dsec::api {

// The parts of a node that routes lead to.
struct Parts {
  node::Node& node;
  node::Services& services;
  builder::Builds& builds;
  fncall::Service& fncall;
};

// What a route's handler is given. Handlers translate, and leave all decisions to the node.
struct Context : Parts {
  http::Exchange& exchange;
  Reply& reply;
  std::string subject;  // The path's first `*`.
  std::string part;     // Its second: a process or a port of that sandbox.

  std::optional<std::string> query(std::string_view name) const;  // Throws if it is given twice.
  std::string required_query(std::string_view name) const;
  bool flag(std::string_view name, bool otherwise) const;
  std::optional<uint64_t> bytes(std::string_view name) const;
  wire::Offsets offsets() const {
    return {bytes("stdout_offset").value_or(0), bytes("stderr_offset").value_or(0)};
  }

  // To the sandbox that the path names.
  async::Task<std::unique_ptr<node::Call>> call() const { return node.call(subject, exchange.hangup()); }
};

struct Route {
  std::string_view method;
  std::string_view path;   // At most two segments are `*`.
  std::string_view query;  // The parameters that it takes, parted by spaces.
  async::Task<> (*handle)(Context&);
};

std::span<const Route> image_routes();
std::span<const Route> build_routes();
std::span<const Route> cache_routes();
std::span<const Route> pull_routes();
std::span<const Route> reward_routes();
std::span<const Route> sandbox_routes();
std::span<const Route> screen_routes();
std::span<const Route> command_routes();
std::span<const Route> process_routes();
std::span<const Route> file_routes();
std::span<const Route> port_routes();
std::span<const Route> fncall_routes();
std::span<const Route> sandbox_fusion_routes();

}  // namespace dsec::api
