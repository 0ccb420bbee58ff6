#pragma once

#include "node/node.h"

namespace dsec::node {

struct Search {
  enum class Order { newest, memory, cpu };

  std::string project;  // And those under it, unless there is a job: theirs of that name are other jobs.
  std::optional<std::string> job;
  std::optional<std::string> reason;  // Of the end.
  std::string text;                   // Words that must all occur, in any case of ASCII's letters.
  std::set<State> states;
  Order order = Order::newest;
  size_t most = 0;
  std::function<bool(const iam::Place&)> may_read;  // Called on the loop.
};

struct Found {
  size_t matches = 0;
  std::vector<Summary> first;  // In that order.
};

// It reads the ended in slices, so that starts and ends are recorded meanwhile, and keeps only the first.
async::Task<Found> search(const Node& node, Services& services, const Search& wanted,
                          async::Cancellation& cancellation);

}  // namespace dsec::node
