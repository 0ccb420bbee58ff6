#pragma once

#include "iam/records.h"
#include "sql/database.h"

namespace dsec::iam {

// iam.db: the records, and the history of management calls. For one thread at a time; every call may block.
class Database {
 public:
  // Refuses a newer format, which it leaves as it is.
  explicit Database(const std::string& path);

  Change load();

  // Both or neither. A change is on the disk when this returns, so no crash revives a revoked token.
  void commit(const Change& change, const std::optional<Deed>& deed);

  // Of that project and those under it, the latest first.
  std::vector<Deed> history(const std::string& project, int64_t before, int64_t most);

 private:
  void append(const Deed& deed);

  sql::Database database_;
};

}  // namespace dsec::iam
