#pragma once

#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

// What is stored of jobs and rollouts. Times are Unix seconds.
namespace dsec::rollout {

struct JobName {
  std::string project;
  std::string job;

  auto operator<=>(const JobName&) const = default;
};

struct Lease {
  std::string id;  // Its trainer chose it.
  double seconds = 30;
  double abandon_after = 24 * 3600;
};

struct JobRecord {
  JobName name;
  Lease lease;
  std::vector<std::string> former_leases;
  bool is_leased = false;  // A trainer is there, or is awaited.
  bool is_paused_on_request = false;
  bool has_lapsed = false;
  double last_seen = 0;
  std::string policy_version;

  // In a cluster one node leads a job, and others that run some of its rollouts have branches.
  bool is_branch = false;
  double led_since = 0;  // Of two leads, the later counts.

  bool is_paused() const { return is_paused_on_request || has_lapsed; }
};

// The objects are the arguments of a creation, a command and a grading, as the API takes them.
struct Spec {
  std::string name;
  boost::json::object sandbox;
  std::optional<boost::json::object> worker;  // With one, the command runs there.
  boost::json::object run;
  std::string input;
  std::optional<boost::json::object> verify;
  std::optional<std::string> reward_file;
  boost::json::object labels;
  int64_t restarts = 3;
  bool live_streams = false;
};

// The fields of a result that say how it ended.
struct Ending {
  std::string status;
  std::optional<double> reward;
  std::optional<Error> error;
  boost::json::object details;

  static Ending failure(const Error& error) { return {"failed", {}, error}; }
  static Ending cancellation(const std::string& reason) {
    return {"cancelled", {}, {}, {{"reason", reason}}};
  }
};

inline constexpr const char* kUnplaced = "?";

struct Record {
  JobName job;
  Spec spec;
  std::string id;
  std::string fingerprint;
  std::string token;  // The id of the submitter's. Empty for the administrator.
  double submitted_at = 0;
  int64_t attempt = 1;
  std::optional<Ending> report;  // Its worker's.
  std::optional<Ending> ending;
  std::string node;         // Of a cluster, that runs it: empty for this one, or kUnplaced.
  bool is_resumed = false;  // From an earlier node.

  std::string id_of_attempt(int64_t number) const { return id + '.' + std::to_string(number); }
};

boost::json::object object_of(const Spec& spec);
boost::json::object object_of(const Ending& ending);

// As a branch gets it.
boost::json::object object_of(const Record& record);
Record record_from(const JobName& job, const boost::json::object& object);

// Only the lead knows whether a name has been used, so a branch remembers ids.
inline std::string retired_name_of_posting(const std::string& id) { return "\x01" + id; }

}  // namespace dsec::rollout
