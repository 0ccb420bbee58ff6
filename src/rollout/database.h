#pragma once

#include <span>

#include "rollout/records.h"
#include "sql/database.h"

namespace dsec::rollout {

// rollouts.db: jobs, the rollouts that have no result yet, and the names of those that have had one. For one
// thread at a time, and every call may block. A write survives the death of the process at once.
class Database {
 public:
  explicit Database(const std::string& path);

  std::vector<JobRecord> jobs();
  std::vector<Record> rollouts();  // Oldest first.

  void put(const JobRecord& job, std::span<const Record> new_rollouts = {});
  void update(std::span<const Record> rollouts);  // Their attempt, report, ending and node.
  void remove(const JobName& job);
  void remove_project(const std::string& project);  // And those under it.

  // From then on only its fingerprint is known, for a week.
  void retire(const Record& rollout, const std::string& name);
  void discard(const std::string& rollout);  // By id, with no such trace.
  std::optional<std::string> fingerprint_of_retired(const JobName& job, const std::string& name);

 private:
  sql::Database database_;
};

}  // namespace dsec::rollout
