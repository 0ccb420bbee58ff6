#pragma once

#include <boost/json/object.hpp>

#include "iam/ledger.h"

namespace dsec::cluster {

// What a watcher sends a node, twice a second.
struct Poll {
  uint64_t images_after = 0;
  std::optional<iam::Ledger::Totals> elsewhere;  // Of those that have a quota.
};

// The node's answer.
struct Report {
  int64_t sandboxes = 0;
  int64_t starting = 0;  // Of those.
  double memory = 0;     // Both are shares of what it has.
  double cpu = 0;
  int64_t free_gpus = 0;
  bool is_hindered = false;  // New sandboxes would wait.
  double start_seconds = 0;  // Of late.

  std::vector<uint64_t> tickets;  // That gateway's creations which are in progress, and counted here.
  std::vector<uint64_t> images;   // Marks of those that it has run since the poll's number.
  uint64_t images_number = 0;
  std::map<std::string, double> jobs;  // Those that it leads, by digest, and since when.
  std::vector<std::pair<iam::Ledger::Account, iam::Amounts>> accounts;
};

boost::json::object encode(const Poll& poll);
Poll decode_poll(const boost::json::object& object);
boost::json::object encode(const Report& report);
Report decode_report(const boost::json::object& object);

}  // namespace dsec::cluster
