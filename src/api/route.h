#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/reply.h"
#include "codec/fields.h"
#include "http/exchange.h"
#include "node/image_access.h"
#include "node/node.h"

namespace dsec::builder {
class Builds;
}

namespace dsec::cluster {
struct Errand;
}

namespace dsec::fncall {
class Service;
}

namespace dsec::rollout {
class Service;
}

namespace dsec::api {

class Cluster;

// The parts of a node that routes lead to.
struct Parts {
  node::Node& node;
  node::Services& services;
  builder::Builds& builds;
  fncall::Service& fncall;
  rollout::Service& rollouts;
  Cluster* cluster = nullptr;               // Null for a node on its own.
  const cluster::Errand* errand = nullptr;  // For a call that came over a cluster's link.

  bool is_part_of_call() const;  // Of one that a gateway has given several nodes.
};

// What a route's handler is given. Handlers translate, and leave all decisions to the node.
struct Context : Parts {
  http::Exchange& exchange;
  Reply& reply;
  iam::Caller& caller;
  node::ImageAccess& images;
  std::string subject;                  // The path's first `*`.
  std::string part;                     // Its second: a process or a port of that sandbox.
  iam::Place place;                     // Of that sandbox, unless the caller is the administrator.
  std::optional<std::string> keyed_id;  // With a key: the id of the process that it starts, or has started.

  std::optional<std::string> query(std::string_view name) const;  // Throws if it is given twice.
  std::string required_query(std::string_view name) const;
  bool flag(std::string_view name, bool otherwise) const;
  std::optional<uint64_t> bytes(std::string_view name) const;
  int64_t number(const char* name, int64_t otherwise, int64_t least, int64_t most) const;
  std::string project_named(std::string_view text) const;   // "-" is the caller's.
  void stream_as_asked(std::string_view plain_type) const;  // In frames, if the request accepts those.
  // With the caller and the request, for readers in that project. They don't learn principals of others.
  std::string signed_for(std::string_view message, const std::string& project) const;
  wire::Offsets offsets() const {
    return {bytes("stdout_offset").value_or(0), bytes("stderr_offset").value_or(0)};
  }

  // To the sandbox that the path names.
  async::Task<std::unique_ptr<node::Call>> call() const { return node.call(subject, exchange.hangup()); }
};

using codec::Fields;
using iam::Right;

// What a caller must have before a route's handler runs. It has no default, so no route is without.
struct Need {
  enum class On {
    sandbox,  // The one that the path names.
    project,  // The caller's, for some job at least. A handler that is given a job requires the right for
              // that.
    node,     // The root project.
    subject,  // Only the handler can tell: it is about a project or a token that the request names.
    worker,   // Only a rollout's worker may call it.
  };

  constexpr Need(On where, Right what) : on(where), right(what) {}

  On on;
  Right right;
};

constexpr Need on_sandbox(Right right) { return {Need::On::sandbox, right}; }
constexpr Need in_project(Right right) { return {Need::On::project, right}; }
inline constexpr Need kOnNode{Need::On::node, Right::node_manage};
inline constexpr Need kToWatchNode{Need::On::node, Right::node_read};
inline constexpr Need kByItsSubject{Need::On::subject, {}};
inline constexpr Need kOfWorker{Need::On::worker, {}};

struct Route {
  std::string_view method;
  std::string_view path;   // At most two segments are `*`.
  std::string_view query;  // The parameters that it takes, parted by spaces.
  async::Task<> (*handle)(Context&);
  Need need;
  std::string_view action;  // What the history calls it. Empty for one that is no management call.
};

std::span<const Route> all_routes();
const Route* route_for(const http::Request& request);  // Null if there is none.

std::span<const Route> cluster_routes();
std::span<const Route> monitoring_routes();
std::span<const Route> search_routes();
std::span<const Route> project_routes();
std::span<const Route> policy_routes();
std::span<const Route> token_routes();
std::span<const Route> image_routes();
std::span<const Route> build_routes();
std::span<const Route> fork_routes();
std::span<const Route> export_routes();
std::span<const Route> cache_routes();
std::span<const Route> pull_routes();
std::span<const Route> reward_routes();
std::span<const Route> sandbox_routes();
std::span<const Route> course_routes();
std::span<const Route> job_routes();
std::span<const Route> log_routes();
std::span<const Route> screen_routes();
std::span<const Route> command_routes();
std::span<const Route> process_routes();
std::span<const Route> file_routes();
std::span<const Route> port_routes();
std::span<const Route> fncall_routes();
std::span<const Route> sandbox_fusion_routes();

}  // namespace dsec::api
