#pragma once

#include "http/exchange.h"
#include "iam/caller.h"
#include "node/node.h"
#include "rollout/backlog.h"
#include "rollout/database.h"
#include "rollout/elsewhere.h"
#include "rollout/results.h"

namespace dsec::rollout {

// How rollouts use the API. A ready-made worker makes the calls that any other would, so they are checked,
// keyed and logged in one place.
class Hands {
 public:
  virtual ~Hands() = default;

  // With the rights that the submitter has now.
  virtual async::Task<node::Creation> plan(const Record& rollout, const boost::json::object& sandbox) = 0;

  // Its rights were checked at the submission. An error is in the outcome.
  virtual async::Task<journal::Outcome> perform(const JobName& job, const std::string& sandbox,
                                                const journal::Operation& operation,
                                                async::Cancellation& cancellation) = 0;

  virtual async::Task<> serve_worker(const std::string& token, const iam::Confinement& confinement,
                                     http::Exchange& exchange) = 0;
};

// What the parts of this folder work with.
struct Workshop {
  node::Node& node;
  node::Services& services;
  Database& database;
  Results results;
  journal::Logs model_logs;
  Hands* hands = nullptr;
  Elsewhere* elsewhere = nullptr;  // Both are null for a node on its own.
  std::optional<Backlog> backlog;

  async::Pool disk{1};    // The database's.
  async::Pool spools{4};  // For trajectories on their way to the store.
  async::Event is_stopping;
  async::Clock::time_point started_at = async::Clock::now();
  uint64_t unfinished = 0;
  uint64_t unfinished_bytes = 0;
};

// Wakes those that wait now, and no later ones.
inline void pulse(async::Event& event) {
  event.set();
  event.clear();
}

}  // namespace dsec::rollout
