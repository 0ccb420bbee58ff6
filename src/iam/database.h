#pragma once

#include "iam/records.h"
#include "sql/database.h"

namespace dsec::iam {

// iam.db: the records, and the history of management calls. For one thread at a time; every call may block.
class Database {
 public:
  // Refuses a newer format, which it leaves as it is.
  // Numbers by time are microseconds since 1970, by which the histories of many nodes can be merged.
  enum class Numbering { in_turn, by_time };
  explicit Database(const std::string& path, Numbering numbering = Numbering::in_turn);

  Change load();

  // Both or neither. A change is on the disk when this returns, so no crash revives a revoked token.
  void commit(const Change& change, const std::optional<Deed>& deed);

  void record(const Deed& deed, const std::string& filed_under);  // That project's history shows it.

  // Of that project and those under it, the latest first.
  std::vector<Deed> history(const std::string& project, int64_t before, int64_t most);

 private:
  void append(const Deed& deed, const std::string& filed_under);

  sql::Database database_;
  Numbering numbering_;
  int64_t last_number_ = 0;
  int64_t appended_ = 0;
};

}  // namespace dsec::iam
