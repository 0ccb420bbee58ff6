#include "rollout/database.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "base/clock.h"
#include "codec/json.h"

namespace dsec::rollout {
namespace {

namespace json = boost::json;
using codec::field_or;

constexpr uint64_t kDatabaseFormat = 2;
constexpr double kRetiredSeconds = 7 * 24 * 3600;

// `state`, `spec`, `report` and `ending` are JSON.
constexpr const char* kTables = R"(
  CREATE TABLE jobs (project TEXT, job TEXT, state TEXT NOT NULL, PRIMARY KEY (project, job)) STRICT;
  CREATE TABLE rollouts (
    id TEXT PRIMARY KEY, project TEXT NOT NULL, job TEXT NOT NULL, fingerprint TEXT NOT NULL,
    token TEXT NOT NULL, submitted_at REAL NOT NULL, attempt INTEGER NOT NULL, spec TEXT NOT NULL,
    report TEXT, ending TEXT
  ) STRICT;
  CREATE TABLE retired (
    project TEXT, job TEXT, name TEXT, fingerprint TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (project, job, name)
  ) STRICT;
  CREATE INDEX retired_by_age ON retired (at);
  PRAGMA user_version = 1;
)";

constexpr const char* kToSecondFormat = R"(
  ALTER TABLE rollouts ADD COLUMN node TEXT NOT NULL DEFAULT '';
  PRAGMA user_version = 2;
)";

json::object parse_stored(const std::string& text) {
  return std::move(json::parse(text, {}, codec::kDeepJson).as_object());
}

std::optional<json::object> object_in(const json::object& object, std::string_view name) {
  const json::value& value = object.at(name);
  return value.is_null() ? std::nullopt : std::optional(value.as_object());
}

Spec spec_from(const json::object& object) {
  return {.name = field_or<std::string>(object, "name", {}),
          .sandbox = object.at("sandbox").as_object(),
          .worker = object_in(object, "worker"),
          .run = object.at("run").as_object(),
          .input = codec::take_bytes(object, "input"),
          .verify = object_in(object, "verify"),
          .reward_file = field_or<std::optional<std::string>>(object, "reward_file", {}),
          .labels = object.at("labels").as_object(),
          .restarts = field_or<int64_t>(object, "restarts", 0),
          .live_streams = field_or(object, "live_streams", false)};
}

std::optional<Ending> ending_from(const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  json::object object = parse_stored(*text);
  Ending ending{field_or<std::string>(object, "status", {}),
                field_or<std::optional<double>>(object, "reward", {})};
  if (!object.at("error").is_null()) ending.error = codec::error_from(object.at("error"));
  for (const char* const name : {"status", "reward", "error"}) object.erase(name);
  ending.details = std::move(object);
  return ending;
}

std::optional<std::string> text_of(const std::optional<Ending>& ending) {
  return ending ? std::optional(json::serialize(object_of(*ending))) : std::nullopt;
}

void visit_state(auto& job, const auto& visit) {
  visit("lease", job.lease.id);
  visit("lease_seconds", job.lease.seconds);
  visit("abandon_after", job.lease.abandon_after);
  visit("former_leases", job.former_leases);
  visit("is_leased", job.is_leased);
  visit("is_paused_on_request", job.is_paused_on_request);
  visit("has_lapsed", job.has_lapsed);
  visit("last_seen", job.last_seen);
  visit("policy_version", job.policy_version);
  visit("is_branch", job.is_branch);
  visit("led_since", job.led_since);
}

}  // namespace

json::object object_of(const Spec& spec) {
  const auto or_null = [](const auto& value) { return value ? json::value(*value) : nullptr; };
  json::object object{
      {"name", spec.name},     {"sandbox", spec.sandbox},        {"worker", or_null(spec.worker)},
      {"run", spec.run},       {"verify", or_null(spec.verify)}, {"reward_file", or_null(spec.reward_file)},
      {"labels", spec.labels}, {"restarts", spec.restarts},      {"live_streams", spec.live_streams}};
  codec::put_bytes(object, "input", spec.input);
  return object;
}

json::object object_of(const Ending& ending) {
  json::object object{{"status", ending.status},
                      {"reward", ending.reward ? json::value(*ending.reward) : nullptr},
                      {"error", ending.error ? json::value(codec::object_of(*ending.error)) : nullptr}};
  object.insert(ending.details.begin(), ending.details.end());
  return object;
}

json::object object_of(const Record& record) {
  return {{"id", record.id},
          {"spec", object_of(record.spec)},
          {"fingerprint", record.fingerprint},
          {"token", record.token},
          {"submitted_at", record.submitted_at},
          {"attempt", record.attempt},
          {"ending", json::value_from(text_of(record.ending))}};
}

Record record_from(const JobName& job, const json::object& object) {
  return {.job = job,
          .spec = spec_from(object.at("spec").as_object()),
          .id = field_or<std::string>(object, "id", {}),
          .fingerprint = field_or<std::string>(object, "fingerprint", {}),
          .token = field_or<std::string>(object, "token", {}),
          .submitted_at = field_or<double>(object, "submitted_at", 0),
          .attempt = field_or<int64_t>(object, "attempt", 1),
          .ending = ending_from(field_or<std::optional<std::string>>(object, "ending", {}))};
}

Database::Database(const std::string& path) : database_(sql::made_private(path)) {
  database_.execute("PRAGMA locking_mode = EXCLUSIVE");
  const auto found = database_.query("PRAGMA user_version").value<uint64_t>();
  if (found > kDatabaseFormat) {
    throw Error(Code::unreadable_data,
                fmt::format("{} has format {}, and this dsec reads format {}; use a newer dsec", path, found,
                            kDatabaseFormat));
  }
  if (found < kDatabaseFormat) {
    database_.transaction([&] {
      if (found == 0) database_.execute(kTables);
      database_.execute(kToSecondFormat);
    });
  }
  database_.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
}

std::vector<JobRecord> Database::jobs() {
  sql::Query query = database_.query("SELECT project, job, state FROM jobs");
  std::vector<JobRecord> found;
  while (query.step()) {
    JobRecord& job = found.emplace_back();
    std::string text;
    query.read(job.name.project, job.name.job, text);
    const json::object state = parse_stored(text);
    visit_state(job, [&](const char* name, auto& field) { field = field_or(state, name, field); });
  }
  return found;
}

std::vector<Record> Database::rollouts() {
  sql::Query query = database_.query(
      "SELECT id, project, job, fingerprint, token, submitted_at, attempt, spec, report, ending, node FROM "
      "rollouts "
      "ORDER BY rowid");
  std::vector<Record> found;
  while (query.step()) {
    Record& record = found.emplace_back();
    std::string spec;
    std::optional<std::string> report;
    std::optional<std::string> ending;
    query.read(record.id, record.job.project, record.job.job, record.fingerprint, record.token,
               record.submitted_at, record.attempt, spec, report, ending, record.node);
    record.is_resumed = true;
    try {
      record.spec = spec_from(parse_stored(spec));
      record.report = ending_from(report);
      record.ending = ending_from(ending);
    } catch (const std::exception& error) {  // It must not keep the node from starting.
      record.ending =
          Ending::failure(Error(Code::unreadable_data, error.what()).within("its record is damaged"));
      if (record.spec.name.empty()) record.spec.name = record.id;
    }
  }
  return found;
}

void Database::put(const JobRecord& job, std::span<const Record> new_rollouts) {
  json::object state;
  visit_state(job, [&](const char* name, const auto& field) { state[name] = json::value_from(field); });
  database_.transaction([&] {
    database_.query("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?)")
        .bind(job.name.project, job.name.job, json::serialize(state))
        .step();
    for (const Record& each : new_rollouts) {
      database_.query("INSERT INTO rollouts VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)")
          .bind(each.id, each.job.project, each.job.job, each.fingerprint, each.token, each.submitted_at,
                each.attempt, json::serialize(object_of(each.spec)), text_of(each.ending), each.node)
          .step();
    }
  });
}

void Database::update(std::span<const Record> rollouts) {
  database_.transaction([&] {
    for (const Record& each : rollouts) {
      database_.query("UPDATE rollouts SET attempt = ?, report = ?, ending = ?, node = ? WHERE id = ?")
          .bind(each.attempt, text_of(each.report), text_of(each.ending), each.node, each.id)
          .step();
    }
  });
}

void Database::remove(const JobName& job) {
  database_.query("DELETE FROM jobs WHERE project = ? AND job = ?").bind(job.project, job.job).step();
}

void Database::remove_project(const std::string& project) {
  database_.transaction([&] {
    for (const char* const table : {"jobs", "rollouts", "retired"}) {
      database_.query(fmt::format("DELETE FROM {} WHERE project = ?1 OR project GLOB ?1 || '/*'", table))
          .bind(project)
          .step();
    }
  });
}

void Database::discard(const std::string& rollout) {
  database_.query("DELETE FROM rollouts WHERE id = ?").bind(rollout).step();
}

void Database::retire(const Record& rollout, const std::string& name) {
  database_.transaction([&] {
    discard(rollout.id);
    database_.query("DELETE FROM retired WHERE at < ?").bind(unix_now() - kRetiredSeconds).step();
    database_.query("INSERT OR REPLACE INTO retired VALUES (?, ?, ?, ?, ?)")
        .bind(rollout.job.project, rollout.job.job, name, rollout.fingerprint, unix_now())
        .step();
  });
}

std::optional<std::string> Database::fingerprint_of_retired(const JobName& job, const std::string& name) {
  sql::Query query = database_.query(
      "SELECT fingerprint FROM retired WHERE project = ? AND job = ? AND name = ? AND at >= ?");
  std::optional<std::string> found;
  if (query.bind(job.project, job.job, name, unix_now() - kRetiredSeconds).step()) query.read(found);
  return found;
}

}  // namespace dsec::rollout
