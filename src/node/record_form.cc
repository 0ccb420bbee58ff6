#include "node/record_form.h"

#include <fmt/ranges.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "base/text.h"

namespace dsec::node {
namespace {

namespace json = boost::json;
using sql::Query;

constexpr const char* kColumns =
    "id, backend, container_image, workspace, memory_limit_mb, cpu_cores_limit, pids_limit, "
    "ttl_running_stop, job, created_at, image_user, image_workdir, qos, disk_limit_mb, forked_from, "
    "gpu, gpu_device, started_by, project, rollout, "
    "init_user, workdir, "
    "toolkits, image_digests, env, labels, image_env, image_entrypoint, image_cmd, "
    "first_network_rules, network_rules, is_linked, network_grants, protected_paths, hide_protected_paths, "
    "computer, hardware, principals, has_quotas_cores, is_worker, movable, node_labels, "
    "nested_namespaces, stops_with_main, output_grace, course, start";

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
                  record.spec.movable, record.spec.node_labels, record.spec.nested_namespaces,
                  record.spec.stops_with_main, record.spec.output_grace, record.course, record.start);
}

std::string stored_form(const auto& value) { return json::serialize(json::value_from(value)); }
std::string stored_form(const Course& course) { return json::serialize(stored_form_of(course)); }
std::string stored_form(const std::optional<Start>& start) {
  return start ? json::serialize(start->to_json()) : "null";
}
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
void take_stored(const json::value& stored, Course& course) { course = course_from(stored); }
void take_stored(const json::value& stored, std::optional<Start>& start) {
  if (!stored.is_null()) start = Start::from_json(stored.as_object());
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

}  // namespace

const std::string& insertion_of_record() {
  static const std::string text = fmt::format("INSERT OR REPLACE INTO sandboxes ({}) VALUES ({})", kColumns,
                                              fmt::join(std::string(split(kColumns, ',').size(), '?'), ","));
  return text;
}

void bind_record(Query& insert, const Record& record) {
  std::apply([&](const auto&... value) { insert.bind(value...); }, plain_columns(record));
  std::apply([&](const auto&... value) { insert.bind(value.value_or("")...); }, asked_columns(record));
  std::apply([&](const auto&... value) { insert.bind(stored_form(value)...); }, json_columns(record));
}

std::string select_where(const char* condition) {
  return fmt::format(
      "SELECT {}, end_reason, end_message, ended_at, peak_memory_bytes, cpu_seconds FROM sandboxes WHERE {}",
      kColumns, condition);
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

json::object record_to_json(const Record& record) {
  json::object object;
  visit_columns(record,
                [&](const std::string& name, const auto& value) { object[name] = carried_form(value); });
  return object;
}

Record record_from_json(const json::value& object) {
  Record record;
  visit_columns(record, [&](const std::string& name, auto& value) {
    // An older node knows fewer.
    if (const json::value* const carried = object.as_object().if_contains(name))
      take_carried(*carried, value);
  });
  return record;
}

}  // namespace dsec::node
