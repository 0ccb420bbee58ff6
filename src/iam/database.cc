#include "iam/database.h"

#include <fmt/format.h>

#include <set>

#include "base/error.h"
#include "iam/stored_form.h"

namespace dsec::iam {
namespace {

constexpr uint64_t kFormat = 1;

// A removed project's deeds are filed under its parent, so that no later project of its path reads them.
constexpr const char* kTables = R"(
  CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TABLE history (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    principal TEXT NOT NULL,
    token TEXT NOT NULL,
    project TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL,
    refusal TEXT,
    filed_under TEXT NOT NULL
  ) STRICT;
  CREATE INDEX history_by_project ON history (filed_under);
  CREATE INDEX history_by_principal ON history (principal, refusal IS NULL);
)";

// For each principal, so that nobody can push another's deeds out, or their own by being refused.
constexpr int64_t kKeptDeeds = 100'000;
constexpr int64_t kKeptRefusals = 10'000;
constexpr int64_t kKeptInAll = 10'000'000;
constexpr int64_t kDeedsPerPruning = 251;  // A prime, so that callers who take turns all meet it.
constexpr int64_t kKeptMicroseconds = int64_t{400} * 24 * 3600 * 1'000'000;

std::string heir_of(std::string path, const std::set<std::string>& removed) {
  while (!path.empty() && removed.contains(path)) path = parent_of(path);
  return path;
}

}  // namespace

Database::Database(const std::string& path, Numbering numbering)
    : database_(sql::made_private(path)), numbering_(numbering) {
  database_.execute("PRAGMA locking_mode = EXCLUSIVE");
  const auto found = database_.query("PRAGMA user_version").value<uint64_t>();
  if (found > kFormat) {
    throw Error(Code::unreadable_data,
                fmt::format("{} has format {}, and this dsec reads format {}; use a newer dsec", path, found,
                            kFormat));
  }
  if (found == 0)
    database_.transaction(
        [&] { database_.execute(fmt::format("{} PRAGMA user_version = {}", kTables, kFormat)); });
  database_.execute("PRAGMA journal_mode = WAL");
  last_number_ = database_.query("SELECT coalesce(max(number), 0) FROM history").value<int64_t>();
}

Change Database::load() {
  Change all;
  sql::Query query = database_.query("SELECT key, value FROM records");
  for (std::string key, value; query.step(); all.put.push_back(parse_stored(key, value)))
    query.read(key, value);
  return all;
}

void Database::commit(const Change& change, const std::optional<Deed>& deed) {
  const bool is_change = !change.put.empty() || !change.removed.empty();
  database_.execute(is_change ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
  std::set<std::string> removed;
  for (const Record& record : change.removed) {
    if (const auto* const project = std::get_if<Project>(&record)) removed.insert(project->path);
  }
  database_.transaction([&] {
    if (deed) append(*deed, deed->project);
    for (const Record& record : change.removed) {
      database_.query("DELETE FROM records WHERE key = ?").bind(stored_key(record)).step();
      if (const auto* const project = std::get_if<Project>(&record)) {
        database_.query("UPDATE history SET filed_under = ? WHERE filed_under = ?")
            .bind(heir_of(project->path, removed), project->path)
            .step();
      }
    }
    for (const Record& record : change.put)
      database_.query("INSERT OR REPLACE INTO records VALUES (?, ?)")
          .bind(stored_key(record), stored_value(record))
          .step();
  });
}

void Database::record(const Deed& deed, const std::string& filed_under) {
  database_.execute("PRAGMA synchronous = NORMAL");
  database_.transaction([&] { append(deed, filed_under); });
}

void Database::append(const Deed& deed, const std::string& filed_under) {
  const bool is_timed = numbering_ == Numbering::by_time;
  std::optional<int64_t> wanted;
  if (is_timed) wanted = std::max(last_number_ + 1, static_cast<int64_t>(deed.at * 1e6));
  database_.query("INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
      .bind(wanted, deed.at, deed.principal, deed.token, deed.project, deed.action, deed.subject, deed.detail,
            deed.refusal, filed_under)
      .step();
  last_number_ = database_.query("SELECT last_insert_rowid()").value<int64_t>();
  if ((is_timed ? ++appended_ : last_number_) % kDeedsPerPruning != 0) return;
  database_.query("DELETE FROM history WHERE number <= ?")
      .bind(last_number_ - (is_timed ? kKeptMicroseconds : kKeptInAll))
      .step();
  database_
      .query(
          "DELETE FROM history WHERE number IN (SELECT number FROM history WHERE principal = ? AND "
          "(refusal IS NULL) = ? ORDER BY number DESC LIMIT -1 OFFSET ?)")
      .bind(deed.principal, int64_t{deed.refusal ? 0 : 1}, deed.refusal ? kKeptRefusals : kKeptDeeds)
      .step();
}

std::vector<Deed> Database::history(const std::string& project, int64_t before, int64_t most) {
  // '0' follows '/'.
  const char* const within =
      project.empty() ? "?1 = ''"
                      : "(filed_under = ?1 OR filed_under > ?1 || '/' AND filed_under < ?1 || '0')";
  sql::Query query = database_.query(fmt::format(
      "SELECT number, at, principal, token, project, action, subject, detail, refusal FROM history "
      "WHERE {} AND number < ?2 ORDER BY number DESC LIMIT ?3",
      within));
  query.bind(project, before, most);
  std::vector<Deed> deeds;
  while (query.step()) {
    Deed& deed = deeds.emplace_back();
    query.read(deed.number, deed.at, deed.principal, deed.token, deed.project, deed.action, deed.subject,
               deed.detail, deed.refusal);
  }
  return deeds;
}

}  // namespace dsec::iam
