#pragma once

#include "api/reply.h"
#include "async/turnstile.h"
#include "cluster/slots.h"
#include "cluster/watcher.h"
#include "iam/caller.h"
#include "telemetry/telemetry.h"

// `dsec gateway`: it takes clients' calls, and gives each to the nodes that it is for. All of it lives on the
// loop's thread, and nothing of it is stored.
namespace dsec::gateway {

class Burst;

// What the parts of this folder work with.
struct Hub {
  async::Loop& loop;
  const cluster::Settings& settings;
  const iam::Directory& directory;
  cluster::Roster& roster;
  cluster::Watcher& watcher;
  cluster::Placement& placement;
  cluster::Quotas& quotas;
  const cluster::HomeTable& homes;
  Burst& burst;
  telemetry::Telemetry& telemetry;
  int64_t images_version = 0;
  async::Turnstile searches{2};  // Each may bring 1,200 rows from every node.

  cluster::Errand errand() const;
  bool has_moved_from(std::string_view node, std::string_view sandbox) const;  // While it moves, two have it.
  std::shared_ptr<cluster::Peer> choose_in(bool burst_pool);                   // Null if none there answers.

  // These choose in the main pool, and throw Code::unavailable if none there answers. The first is for a call
  // that only asks or manages. The second takes such a one too if need be, so that a project whose nodes are
  // drained can still read its results.
  async::Task<std::shared_ptr<cluster::Peer>> any_node();
  async::Task<std::shared_ptr<cluster::Peer>> node_for_project(const std::string& project);
  async::Task<std::shared_ptr<cluster::Peer>> node_for(const cluster::Wish& wish);
};

// One call, from a client whose token is good.
struct Visit {
  Visit(Hub& hub, http::Exchange& exchange, api::Reply& reply, iam::Caller& caller);

  Hub& hub;
  http::Exchange& exchange;
  api::Reply& reply;
  iam::Caller& caller;
  cluster::Question question;   // What a node is asked. Its body is as much as has been read.
  std::string aimed_at;         // "Dsec-Node"
  std::string sandbox;          // "Dsec-Sandbox"
  bool has_spent_body = false;  // It was passed on in pieces, which are not kept.

  // Of a call that fails: a creation with a key before any node had it, or any call after a node had.
  enum class Outcome { unknown, unbegun, cut_off } outcome = Outcome::unknown;

  const http::Request& request() const { return exchange.request(); }
  bool is(std::string_view method, std::string_view pattern) const;  // A segment may be `*`.
  const std::string& subject() const { return request().path.at(2); }
  std::optional<std::string> query(std::string_view name) const { return request().query_value(name); }
  size_t number(std::string_view name, size_t otherwise) const;   // In a query that a node has checked.
  boost::json::value field_in_body(std::string_view name) const;  // Once that is read. Null if it has none.

  async::Task<> read_body(size_t most_bytes);
  async::Task<> answer_with(const cluster::Answer& answer);
};

// Why a node is of no use just now: Code::sandbox_lost once it is lost, and else that error.
Error absence_of(const cluster::Peer& peer, const std::string& what, const Error& failure);

}  // namespace dsec::gateway
