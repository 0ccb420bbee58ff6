#include "node/records.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "base/text.h"
#include "node/record_form.h"
#include "node/schema.h"

namespace dsec::node {
namespace {

namespace json = boost::json;
using sql::Query;

constexpr int64_t kKeptEnded = 100'000;
constexpr uint64_t kEndsPerPruning = 1024;

std::string as_column(const auto& value) { return json::serialize(json::value_from(value)); }

// Unix seconds, or 0 where the file system doesn't know.
double made_at(const std::string& path) {
  struct statx status{};
  check(::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status), "stat " + path);
  return (status.stx_mask & STATX_BTIME) != 0 ? static_cast<double>(status.stx_btime.tv_sec) : 0;
}

}  // namespace

Records::Records(const std::string& path)
    : database_(sql::made_private(path)), predates_boot_(made_at(path) < booted_at()) {
  database_.execute("PRAGMA locking_mode = EXCLUSIVE");  // No file lock for each statement.
  prepare_schema(database_, path);
  node_id_ = database_.query("SELECT id FROM node").value<std::string>();
  database_.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");  // No fsync for each commit.
}

void Records::add(const Record& record) {
  if (record.is_transient) return;
  const std::lock_guard lock(mutex_);
  Query insert = database_.query(insertion_of_record());
  bind_record(insert, record);
  insert.step();
}

void Records::remove(const std::string& id) {
  const std::lock_guard lock(mutex_);
  database_.query("DELETE FROM sandboxes WHERE id = ?").bind(id).step();
  database_.query("DELETE FROM precedents WHERE sandbox = ?").bind(id).step();
}

void Records::remove_project(const std::string& project) {
  const std::lock_guard lock(mutex_);
  database_.query("DELETE FROM sandboxes WHERE project = ?1 OR project GLOB ?1 || '/*'").bind(project).step();
}

void Records::set_network(const std::string& id, const Network& network) {
  const std::lock_guard lock(mutex_);
  database_.query("UPDATE sandboxes SET network_rules = ?, is_linked = ?, network_grants = ? WHERE id = ?")
      .bind(as_column(network.rules), as_column(network.is_linked), as_column(network.grants), id)
      .step();
}

void Records::set_course(const std::string& id, const Course& course) {
  const std::lock_guard lock(mutex_);
  database_.query("UPDATE sandboxes SET course = ? WHERE id = ?")
      .bind(json::serialize(stored_form_of(course)), id)
      .step();
}

void Records::set_evidence(const std::string& id, const Evidence& evidence) {
  const std::lock_guard lock(mutex_);
  database_.query("UPDATE sandboxes SET network_refusals = ?, findings = ? WHERE id = ?")
      .bind(evidence.refusals, evidence.findings, id)
      .step();
}

Evidence Records::evidence(const std::string& id) {
  const std::lock_guard lock(mutex_);
  Query query = database_.query("SELECT network_refusals, findings FROM sandboxes WHERE id = ?");
  Evidence found;
  if (query.bind(id).step()) query.read(found.refusals, found.findings);
  return found;
}

void Records::add_precedents(const std::string& id, const std::vector<int64_t>& hashes) {
  const std::lock_guard lock(mutex_);
  database_.transaction([&] {
    for (const int64_t hash : hashes) {
      database_
          .query(
              "INSERT OR IGNORE INTO precedents SELECT id, ? FROM sandboxes WHERE id = ? AND ended_at IS "
              "NULL")
          .bind(hash, id)
          .step();
    }
  });
}

std::vector<int64_t> Records::precedents(const std::string& id) {
  const std::lock_guard lock(mutex_);
  Query query = database_.query("SELECT hash FROM precedents WHERE sandbox = ?");
  query.bind(id);
  std::vector<int64_t> hashes;
  while (query.step()) query.read(hashes.emplace_back());
  return hashes;
}

void Records::set_end(const std::string& id, const End& end, const std::optional<Start>& start) {
  const std::lock_guard lock(mutex_);
  database_
      .query(
          "UPDATE sandboxes SET end_reason = ?, end_message = ?, ended_at = ?, env = '{}', image_env = '{}', "
          "peak_memory_bytes = ?, cpu_seconds = ?, start = coalesce(?, start) WHERE id = ?")
      .bind(std::string(name_of(end.reason)), end.message, end.at, end.peak_memory_bytes, end.cpu_seconds,
            start ? std::optional(json::serialize(start->to_json())) : std::nullopt, id)
      .step();
  if (ends_++ % kEndsPerPruning != 0) return;
  database_
      .query(
          "DELETE FROM sandboxes WHERE ended_at < "
          "(SELECT ended_at FROM sandboxes WHERE ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT 1 OFFSET "
          "?)")
      .bind(kKeptEnded)
      .step();
}

std::optional<Record> Records::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  Query query = database_.query(select_where("id = ?"));
  if (!query.bind(id).step()) return std::nullopt;
  return read_record(query);
}

std::vector<std::string> Records::ids_beginning(const std::vector<std::string>& beginnings) {
  std::vector<std::string> ids;
  for (const std::string& beginning : beginnings) {
    const std::lock_guard lock(mutex_);
    Query query = database_.query("SELECT id FROM sandboxes WHERE id > ?1 AND id < ?1 || '~'");
    for (query.bind(beginning); query.step();) query.read(ids.emplace_back());
  }
  return ids;
}

std::vector<Record> Records::without_end() {
  const std::lock_guard lock(mutex_);
  Query query = database_.query(select_where("ended_at IS NULL"));
  std::vector<Record> records;
  while (query.step()) records.push_back(read_record(query));
  return records;
}

std::vector<Record> Records::of_rollout(const std::string& rollout) {
  const std::lock_guard lock(mutex_);
  Query query = database_.query(select_where("rollout = ? AND rollout != '' ORDER BY created_at"));
  query.bind(rollout);
  std::vector<Record> records;
  while (query.step()) records.push_back(read_record(query));
  return records;
}

std::vector<std::pair<std::string, uint64_t>> Records::image_uses() {
  const std::lock_guard lock(mutex_);
  Query query = database_.query(
      "SELECT digest.value, count(DISTINCT sandboxes.id) FROM sandboxes, json_each(image_digests) AS digest "
      "GROUP BY 1 ORDER BY 2 DESC, 1");
  std::vector<std::pair<std::string, uint64_t>> uses;
  while (query.step()) {
    auto& [digest, count] = uses.emplace_back();
    query.read(digest, count);
  }
  return uses;
}

bool Records::visit_ended(int64_t& cursor, int64_t most, const std::function<bool(const Summary&)>& may_match,
                          const std::function<void(Summary&)>& visit) {
  const std::lock_guard lock(mutex_);
  Query query = database_.query(
      "SELECT rowid, ended_at, project, job, end_reason, id, backend, container_image, workspace, "
      "created_at, "
      "end_message, labels FROM sandboxes WHERE rowid > ? ORDER BY rowid LIMIT ?");
  query.bind(cursor, most);
  int64_t rows = 0;
  for (; query.step(); ++rows) {
    std::optional<double> ended_at;
    query.read(cursor, ended_at);
    if (!ended_at) continue;
    Summary summary;
    std::string text;
    query.read(summary.project, summary.job, text);
    End& end = summary.end.emplace(End{end_reason_named(text), {}, *ended_at});
    summary.state = end.final_state();
    if (!may_match(summary)) continue;
    query.read(summary.id, summary.backend, summary.container_image, summary.workspace, summary.created_at,
               end.message, text);
    if (text != "{}") summary.labels = json::value_to<Strings>(json::parse(text));
    visit(summary);
  }
  return rows == most;
}

std::vector<Record> Records::last_ended(const Filter& filter, size_t most) {
  const std::lock_guard lock(mutex_);
  Query query = database_.query(select_where(
      "ended_at IS NOT NULL AND (?1 IS NULL OR job = ?1) AND project GLOB ?2 || '*' ORDER BY ended_at DESC"));
  query.bind(filter.job, filter.project);
  std::vector<Record> records;
  while (records.size() < most && query.step()) {
    if (Record record = read_record(query); filter.matches(record)) records.push_back(std::move(record));
  }
  return records;
}

}  // namespace dsec::node
