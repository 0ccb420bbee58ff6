#pragma once

#include <boost/json/object.hpp>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "node/record.h"
#include "sql/database.h"

namespace dsec::node {

// The node's state on disk. Safe across threads; every call may block. A write survives the death of
// the process at once. A crash of the host may lose the last ones, along with their sandboxes.
class Records {
 public:
  explicit Records(const std::string& path);

  // Chosen when the file is made. Every sandbox's id holds it.
  const std::string& node_id() const { return node_id_; }

  // Whether the host has started since the file was made, and so may have lost a part of it.
  bool predates_boot() const { return predates_boot_; }

  void add(const Record& record);  // Replaces one of the same id.
  void remove(const std::string& id);
  void remove_project(const std::string& project);  // And those under it.

  void set_network(const std::string& id, const Network& network);
  void set_course(const std::string& id, const Course& course);
  void set_evidence(const std::string& id, const Evidence& evidence);
  Evidence evidence(const std::string& id);
  void add_precedents(const std::string& id, const std::vector<int64_t>& hashes);
  std::vector<int64_t> precedents(const std::string& id);

  // Also forgets the sandbox's precedents, its environment, which may hold secrets, and the oldest ended
  // sandboxes. `start` has the time that add() itself took.
  void set_end(const std::string& id, const End& end, const std::optional<Start>& start = {});

  std::optional<Record> find(const std::string& id);
  std::vector<std::string> ids_beginning(const std::vector<std::string>& beginnings);
  std::vector<Record> without_end();
  std::vector<Record> of_rollout(const std::string& rollout);  // Oldest first.
  std::vector<Record> last_ended(const Filter& filter, size_t most);

  // Looks at so many records after the cursor, which begins at 0, and moves it on. False after the last.
  // `may_match` is given only the state, project and job.
  bool visit_ended(int64_t& cursor, int64_t most, const std::function<bool(const Summary&)>& may_match,
                   const std::function<void(Summary&)>& visit);

  // For each image's digest, how many of the sandboxes on record have or had it. The most used come first.
  std::vector<std::pair<std::string, uint64_t>> image_uses();

 private:
  std::mutex mutex_;
  sql::Database database_;
  std::string node_id_;
  bool predates_boot_;
  uint64_t ends_ = 0;
};

}  // namespace dsec::node
