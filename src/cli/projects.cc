#include "base/clock.h"
#include "cli/management.h"
#include "cli/quota_text.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

Row project_row(const json::value& project) {
  return with_amounts({text_at(project, "path")}, nullptr, project.at("quota"));
}

Row principal_row(const json::value& principal) {
  return with_amounts({text_at(principal, "id")}, nullptr, principal.at("quota"));
}

Row call_row(const json::value& call) {
  const std::string error = text_at(call, "error");
  return {std::to_string(call.at("number").to_number<int64_t>()),
          format_utc(call.at("at").to_number<double>()),
          text_at(call, "principal"),
          text_at(call, "token"),
          text_at(call, "project"),
          text_at(call, "action"),
          text_at(call, "subject"),
          (error.empty() ? "" : "failed, " + error + ": ") + text_at(call, "detail")};
}

std::string describe_usage(const json::value& usage) {
  std::vector<Row> projects{with_quota_heading({"PROJECT"})};
  for (const json::value& each : usage.at("projects").as_array())
    projects.push_back(with_amounts({text_at(each, "path")}, each.at("used"), each.at("quota")));
  if (usage.at("quota") != usage.at("projects").at(0).at("quota"))
    projects.push_back(
        with_amounts({"(with the limits above, which others use too)"}, nullptr, usage.at("quota")));
  std::vector<Row> principals{with_quota_heading({"PRINCIPAL"})};
  for (const json::value& each : usage.at("principals").as_array()) {
    const bool has_receivers = each.at("used") != each.at("charged");
    principals.push_back(with_amounts({text_at(each, "principal")}, each.at("used"),
                                      has_receivers ? nullptr : each.at("quota")));
    if (has_receivers)
      principals.push_back(with_amounts({"  with its receivers"}, each.at("charged"), each.at("quota")));
  }
  std::vector<Row> jobs{with_quota_heading({"JOB", "PROJECT"})};
  for (const json::value& each : usage.at("jobs").as_array())
    jobs.push_back(with_amounts({text_at(each, "job"), text_at(each, "project")}, each.at("used"), nullptr));
  std::string text = format_table(projects);
  for (const std::vector<Row>& rows : {principals, jobs})
    text += rows.size() > 1 ? '\n' + format_table(rows) : "";
  return text;
}

int print_member(const json::value& answer, std::string_view key) {
  print(printable(text_at(answer, key)) + '\n');
  return 0;
}

int change_quota(const Client& client, const std::string& target, const json::object& fields,
                 const char* title, Row (*row_of)(const json::value&)) {
  if (fields.empty()) throw Error(Code::invalid_argument, "give a limit to change, such as --max-sandboxes");
  print(format_table({with_quota_heading({title}), row_of(client.call("PATCH", target + "/quota", fields))}));
  return 0;
}

std::string principal_target(const ManagementOptions& options) {
  if (options.name.empty()) throw Error(Code::invalid_argument, "the principal's name is empty");
  return options.target("/principals/" + escape(options.name));
}

}  // namespace

std::string ManagementOptions::target(const std::string& rest) const {
  if (path == "") throw Error(Code::invalid_argument, "the project's path is empty; the root's is /");
  return "/v1/projects/" + escape(path.value_or("-")) + rest;
}

int create_project(const Client& client, const ManagementOptions& options) {
  json::object request = options.fields;
  request["path"] = options.path.value();
  return print_member(client.call("POST", "/v1/projects", request), "path");
}

int list_projects(const Client& client, const ManagementOptions& options) {
  print_listing(client.call("GET", "/v1/projects?path=" + escape(options.path.value_or("-"))).at("projects"),
                options.list, with_quota_heading({"PATH"}), project_row);
  return 0;
}

int inspect_project(const Client& client, const ManagementOptions& options) {
  print(format_json(client.call("GET", options.target())));
  return 0;
}

int set_project_quota(const Client& client, const ManagementOptions& options) {
  return change_quota(client, options.target(), options.fields, "PATH", project_row);
}

int remove_project(const Client& client, const ManagementOptions& options) {
  const json::value removed = client.call("DELETE", options.target(options.force ? "?force=true" : ""));
  const auto count = [&](const char* key) { return removed.at(key).to_number<uint64_t>(); };
  if (count("projects") + count("sandboxes") + count("images") > 0) {
    report(fmt::format("also removed subprojects: {}, sandboxes: {}, images: {}", count("projects"),
                       count("sandboxes"), count("images")));
  }
  return print_member(removed, "path");
}

int show_usage(const Client& client, const ManagementOptions& options) {
  const json::value usage = client.call("GET", options.target("/usage"));
  print(options.list.json ? format_json(usage) : describe_usage(usage));
  return 0;
}

int show_history(const Client& client, const ManagementOptions& options) {
  std::string target = options.target(fmt::format("/history?limit={}", options.count.value_or(100)));
  if (options.before) target += fmt::format("&before={}", *options.before);
  print_listing(client.call("GET", target).at("calls"), options.list,
                {"NUMBER", "TIME", "PRINCIPAL", "TOKEN", "PROJECT", "ACTION", "SUBJECT", "DETAIL"}, call_row);
  return 0;
}

int create_principal(const Client& client, const ManagementOptions& options) {
  json::object request = options.fields;
  request["name"] = options.name;
  return print_member(client.call("POST", options.target("/principals"), request), "id");
}

int list_principals(const Client& client, const ManagementOptions& options) {
  print_listing(client.call("GET", options.target("/principals")).at("principals"), options.list,
                with_quota_heading({"PRINCIPAL"}), principal_row);
  return 0;
}

int set_principal_quota(const Client& client, const ManagementOptions& options) {
  return change_quota(client, principal_target(options), options.fields, "PRINCIPAL", principal_row);
}

int remove_principal(const Client& client, const ManagementOptions& options) {
  return print_member(client.call("DELETE", principal_target(options)), "id");
}

}  // namespace dsec::cli
