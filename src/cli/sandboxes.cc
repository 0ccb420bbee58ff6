#include "base/text.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/image_lookup.h"
#include "cli/puller.h"
#include "cli/reconnect.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

Row sandbox_row(const json::value& sandbox) {
  const std::string reason = text_at(sandbox, "end_reason");
  const json::value& usage = sandbox.at("usage");
  return {text_at(sandbox, "id"),
          text_at(sandbox, "state") + (reason.empty() ? "" : " (" + reason + ")"),
          text_at(sandbox, "container_image"),
          text_at(sandbox, "workspace"),
          usage.is_null() ? "" : format_bytes(usage.at("memory_bytes").to_number<uint64_t>()),
          format_age(sandbox.at("created_at").to_number<double>()),
          text_at(sandbox, "job"),
          labels_at(sandbox)};
}

Row sandbox_row_with_project(const json::value& sandbox) {
  Row row = sandbox_row(sandbox);
  row.insert(row.begin() + 1, text_at(sandbox, "project"));
  return row;
}

// An older node names none.
bool is_in_subproject(const json::value& sandbox) {
  const json::value* const project = sandbox.as_object().if_contains("project");
  return project != nullptr && project->is_string() && *project != "/";
}

// Or whoever stops a runaway job from above would think that it had ended.
void point_to_subproject(const Client& client, const std::string& job) {
  json::value listing;
  try {
    listing = client.call("GET", "/v1/sandboxes");
  } catch (const Error&) {
    return;
  }
  for (const json::value& sandbox : listing.at("sandboxes").as_array()) {
    if (!is_in_subproject(sandbox) || text_at(sandbox, "job") != job) continue;
    return report("no sandbox of this project is in that job; for that of " +
                  quote(text_at(sandbox, "project")) + ", set DSEC_PROJECT");
  }
}

}  // namespace

json::value start_sandbox(const Client& client, const SandboxOptions& options) {
  return create_persistently(client, sandbox_request(options), options.key);
}

int create_sandbox(const Client& client, const SandboxOptions& options) {
  const SandboxOptions sandbox = with_images_in_full(client, options);
  pull_if_missing(client, sandbox);
  print(printable(text_at(start_sandbox(client, sandbox), "id")) + '\n');
  return 0;
}

int list_sandboxes(const Client& client, const SandboxFilter& filter, const ListOptions& options) {
  std::string target = filter.all ? "/v1/sandboxes?all=true" : "/v1/sandboxes?all=false";
  if (filter.job) target += "&job=" + escape(*filter.job);
  for (const std::string& label : filter.labels) target += "&label=" + escape(label);
  const json::value sandboxes = client.call("GET", target).at("sandboxes");
  if (filter.job && filter.labels.empty() && sandboxes.as_array().empty())
    point_to_subproject(client, *filter.job);
  Row heading{"ID", "STATE", "IMAGE", "WORKSPACE", "MEMORY", "CREATED", "JOB", "LABELS"};
  const bool shows_projects = std::ranges::any_of(sandboxes.as_array(), is_in_subproject);
  if (shows_projects) heading.insert(heading.begin() + 1, "PROJECT");
  print_listing(sandboxes, options, heading, shows_projects ? sandbox_row_with_project : sandbox_row);
  return 0;
}

int inspect_sandbox(const Client& client, const std::string& id) {
  print(format_json(client.call("GET", sandbox_target(id))));
  return 0;
}

int stop_sandboxes(const Client& client, const std::vector<std::string>& ids) {
  return call_for_each(ids, "id",
                       [&](const std::string& id) { return client.call("DELETE", sandbox_target(id)); });
}

int change_sandboxes(const Client& client, const std::vector<std::string>& ids, const std::string& change) {
  return call_for_each(ids, "id", [&](const std::string& id) {
    return client.call("POST", sandbox_target(id) + "/" + change);
  });
}

int change_job(const Client& client, const std::string& job, const std::string& change) {
  const json::value sandboxes = client.call("POST", job_target(job) + "/" + change).at("sandboxes");
  if (sandboxes.as_array().empty()) point_to_subproject(client, job);
  print_listing(sandboxes, {.quiet = true}, {}, sandbox_row);
  return 0;
}

}  // namespace dsec::cli
