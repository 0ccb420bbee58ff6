#include "node/records.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "base/text.h"
#include "node/schema.h"

namespace dsec::node {
namespace {

namespace json = boost::json;
using sql::Query;

constexpr int64_t kKeptEnded = 100'000;
constexpr uint64_t kEndsPerPruning = 1024;

constexpr const char* kColumns =
    "id, backend, container_image, workspace, memory_limit_mb, cpu_cores_limit, pids_limit, "
    "ttl_running_stop, job, created_at, image_user, image_workdir, qos, disk_limit_mb, forked_from, "
    "gpu, gpu_device, started_by, project, rollout, "
    "init_user, workdir, "
    "toolkits, image_digests, env, labels, image_env, image_entrypoint, image_cmd, "
    "first_network_rules, network_rules, is_linked, network_grants, protected_paths, hide_protected_paths, "
    "computer, hardware, principals, has_quotas_cores, is_worker, movable, node_labels";

// kColumns, in three parts.
auto plain_columns(auto& record) {
  auto& spec = record.spec;
  return std::tie(record.id, spec.backend, spec.container_image, spec.workspace, spec.memory_limit_mb,
                  spec.cpu_cores_limit, spec.pids_limit, spec.ttl_running_stop, spec.job, record.created_at,
                  record.inherited.user, record.inherited.workdir, spec.qos, spec.disk_limit_mb,
                  record.forked_from, spec.gpu, record.gpu_device, record.started_by, record.owner.project,
                  record.rollout);
}
auto asked_columns(auto& record) { return std::tie(record.spec.init_user, record.spec.workdir); }
auto json_columns(auto& record) {
  return std::tie(record.spec.toolkits, record.image_digests, record.spec.env, record.spec.labels,
                  record.inherited.env, record.entrypoint, record.cmd, record.spec.network_rules,
                  record.network.rules, record.network.is_linked, record.network.grants,
                  record.spec.protected_paths, record.spec.hide_protected_paths, record.spec.computer,
                  record.hardware, record.owner.principals, record.has_quotas_cores, record.is_worker,
                  record.spec.movable, record.spec.node_labels);
}

std::string select_where(const char* condition) {
  return fmt::format(
      "SELECT {}, end_reason, end_message, ended_at, peak_memory_bytes, cpu_seconds FROM sandboxes WHERE {}",
      kColumns, condition);
}

std::string stored_form(const auto& value) { return json::serialize(json::value_from(value)); }
std::string stored_form(const std::optional<image::Hardware>& hardware) {
  return hardware ? encode(*hardware) : "null";
}
std::string stored_form(const std::optional<backend::ComputerSpec>& spec) {
  json::value object;
  if (spec)
    backend::ComputerSpec::visit_fields(
        *spec, [&, &fields = object.emplace_object()](const char* name, const auto& field) {
          fields[name] = json::value_from(field);
        });
  return json::serialize(object);
}

template <typename Value>
void take_stored(const json::value& stored, Value& value) {
  value = json::value_to<Value>(stored);
}
void take_stored(const json::value& stored, std::optional<image::Hardware>& hardware) {
  if (!stored.is_null()) hardware = image::decode_hardware(json::serialize(stored));
}
void take_stored(const json::value& stored, std::optional<backend::ComputerSpec>& spec) {
  if (stored.is_null()) return;
  backend::ComputerSpec::visit_fields(
      spec.emplace(), [&](const char* name, auto& field) { take_stored(stored.at(name), field); });
}

void read_json(Query& row, auto& value) {
  std::string text;
  row.read(text);
  take_stored(json::parse(text), value);
}

void read_asked(Query& row, std::optional<std::string>& value) {
  row.read(value);
  if (value == "") value.reset();
}

Record read_record(Query& row) {
  Record record;
  std::apply([&](auto&... value) { row.read(value...); }, plain_columns(record));
  std::apply([&](auto&... value) { (read_asked(row, value), ...); }, asked_columns(record));
  std::apply([&](auto&... value) { (read_json(row, value), ...); }, json_columns(record));
  std::optional<std::string> reason;
  row.read(reason);
  if (reason) {
    record.end = End{end_reason_named(*reason)};
    row.read(record.end->message, record.end->at, record.end->peak_memory_bytes, record.end->cpu_seconds);
  }
  return record;
}

// Gives `visit` the name and the place of each of kColumns.
void visit_columns(auto& record, const auto& visit) {
  const std::vector<std::string_view> names = split(kColumns, ',');
  auto name = names.begin();
  std::apply([&](auto&... value) { (visit(std::string(trim(*name++)), value), ...); },
             std::tuple_cat(plain_columns(record), asked_columns(record), json_columns(record)));
}

// Boost.JSON may read a number's last digit wrong, so real ones travel as text.
json::value carried_form(const auto& value) { return json::parse(stored_form(value)); }
json::value carried_form(const double& number) { return json::value(fmt::to_string(number)); }
json::value carried_form(const std::optional<double>& number) {
  return number ? carried_form(*number) : json::value();
}

void take_carried(const json::value& carried, auto& value) { take_stored(carried, value); }
void take_carried(const json::value& carried, double& number) {
  const std::optional<double> parsed = parse_number<double>(carried.as_string());
  if (!parsed) throw Error(Code::unreadable_data, "a sandbox's record has a number that is none");
  number = *parsed;
}
void take_carried(const json::value& carried, std::optional<double>& number) {
  if (!carried.is_null()) take_carried(carried, number.emplace());
}

// Unix seconds, or 0 where the file system doesn't know.
double made_at(const std::string& path) {
  struct statx status{};
  check(::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status), "stat " + path);
  return (status.stx_mask & STATX_BTIME) != 0 ? static_cast<double>(status.stx_btime.tv_sec) : 0;
}

}  // namespace

json::object record_to_json(const Record& record) {
  json::object object;
  visit_columns(record,
                [&](const std::string& name, const auto& value) { object[name] = carried_form(value); });
  return object;
}

Record record_from_json(const json::value& object) {
  Record record;
  visit_columns(record, [&](const std::string& name, auto& value) { take_carried(object.at(name), value); });
  return record;
}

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
  Query insert = database_.query(
      fmt::format("INSERT OR REPLACE INTO sandboxes ({}) VALUES "
                  "(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                  kColumns));
  std::apply([&](const auto&... value) { insert.bind(value...); }, plain_columns(record));
  std::apply([&](const auto&... value) { insert.bind(value.value_or("")...); }, asked_columns(record));
  std::apply([&](const auto&... value) { insert.bind(stored_form(value)...); }, json_columns(record));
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
      .bind(stored_form(network.rules), stored_form(network.is_linked), stored_form(network.grants), id)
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

void Records::set_end(const std::string& id, const End& end) {
  const std::lock_guard lock(mutex_);
  database_
      .query(
          "UPDATE sandboxes SET end_reason = ?, end_message = ?, ended_at = ?, env = '{}', image_env = '{}', "
          "peak_memory_bytes = ?, cpu_seconds = ? WHERE id = ?")
      .bind(std::string(name_of(end.reason)), end.message, end.at, end.peak_memory_bytes, end.cpu_seconds, id)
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
