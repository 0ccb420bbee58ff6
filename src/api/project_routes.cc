#include <array>

#include "api/body.h"
#include "api/cluster.h"
#include "api/iam_messages.h"
#include "api/messages.h"
#include "base/text.h"
#include "iam/plans.h"
#include "node/project_removal.h"
#include "rollout/service.h"

// The routes for projects, their quotas, their usage and their history.
namespace dsec::api {
namespace {

namespace json = boost::json;
using async::Task;

constexpr int64_t kMostDeeds = 1000;

Task<> list_projects(Context& context) {
  return send_records<iam::Project>(context, "projects",
                                    readable_project(context, context.query("path").value_or("-")));
}

Task<> create_project(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::string& written = context.caller.deed.subject;
  fields.require("path", written);
  const std::string path = iam::parse_path(written);
  const iam::QuotaChange quota = take_quota(fields);
  fields.require_no_others();
  const std::function plan = [&] { return iam::create_project(context.caller, path, quota); };
  co_await commit_and_show(context, 201, plan);
}

Task<> inspect_project(Context& context) {
  const iam::Directory& directory = context.caller.directory();
  return send_object(
      context, 200,
      object_of_record(directory, directory.project(readable_project(context, context.subject))));
}

Task<> set_project_quota(Context& context) {
  const std::string path = context.project_named(context.subject);
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  const iam::QuotaChange quota = take_quota(fields);
  fields.require_no_others();
  const std::function plan = [&] { return iam::set_project_quota(context.caller, path, quota); };
  co_await commit_and_show(context, 200, plan);
}

Task<node::Holdings> count_dependents(Context& context, const std::vector<std::string>& projects) {
  node::Holdings held;
  if (context.cluster != nullptr) held = co_await context.cluster->count_elsewhere(projects);
  const size_t rollouts = co_await context.rollouts.count_rollouts(projects);
  held.rollouts += rollouts;
  co_return held;
}

Task<> remove_dependents(Context& context, const std::vector<std::string>& projects) {
  if (context.cluster != nullptr) co_await context.cluster->forget_elsewhere(projects);
  co_await context.rollouts.forget(projects);
}

Task<> delete_project(Context& context) {
  const std::string path = iam::parse_path(context.subject);
  const bool is_forced = context.flag("force", false);
  const node::Dependents dependents{
      [&](const std::vector<std::string>& projects) { return count_dependents(context, projects); },
      [&](const std::vector<std::string>& projects) { return remove_dependents(context, projects); }};
  const node::Holdings held = co_await node::remove_project(context.node, context.services, context.caller,
                                                            path, is_forced, dependents);
  const json::object object{
      {"path", path}, {"projects", held.projects}, {"sandboxes", held.sandboxes}, {"images", held.images}};
  co_await send_object(context, 200, object);
}

json::object describe_usage(const iam::Directory& directory, const std::string& project,
                            iam::Ledger::Usage usage) {
  json::object object{{"project", iam::shown(project)},
                      {"used", object_of_amounts(usage.projects[project])},
                      {"quota", object_of_quota(directory.quota_of({project}))}};
  json::array& projects = object["projects"].emplace_array();
  for (const auto& [path, used] : usage.projects) {
    const iam::Project* const own =
        directory.all<iam::Project>().find(path);  // A shared store may know more.
    projects.push_back({{"path", iam::shown(path)},
                        {"used", object_of_amounts(used)},
                        {"quota", object_of_quota(own == nullptr ? iam::kNoQuota : own->quota)}});
  }
  json::array& principals = object["principals"].emplace_array();
  for (const auto& [id, charged] : usage.charged) {
    // The quota of a principal from above is not this project's to know.
    const iam::Principal* const own = iam::is_within(iam::home_of(id), project)
                                          ? directory.all<iam::Principal>().find(iam::home_of(id), id)
                                          : nullptr;
    principals.push_back({{"principal", id},
                          {"used", object_of_amounts(usage.principals[id])},
                          {"charged", object_of_amounts(charged)},
                          {"quota", object_of_quota(own == nullptr ? iam::kNoQuota : own->quota)}});
  }
  json::array& jobs = object["jobs"].emplace_array();
  for (const auto& [job, used] : usage.jobs)
    jobs.push_back({{"project", iam::shown(job.first)},
                    {"job", as_text(job.second)},
                    {"used", object_of_amounts(used)}});
  return object;
}

Task<> report_usage(Context& context) {
  const std::string project = readable_project(context, context.subject);
  if (!context.is_part_of_call()) co_await context.services.stored.count();
  const json::object object = describe_usage(context.caller.directory(), project,
                                             context.services.iam.ledger().usage_within(project));
  co_await send_object(context, 200, object);
}

json::object describe_history(const std::vector<iam::Deed>& deeds) {
  json::object object;
  json::array& calls = object["calls"].emplace_array();
  for (const iam::Deed& deed : deeds) {
    calls.push_back({{"number", deed.number},
                     {"at", deed.at},
                     {"principal", deed.principal},
                     {"token", deed.token.empty() ? nullptr : json::value(deed.token)},
                     {"project", iam::shown(deed.project)},
                     {"action", deed.action},
                     {"subject", as_text(deed.subject)},
                     {"detail", as_text(deed.detail)},
                     {"error", deed.refusal ? json::value(*deed.refusal) : nullptr}});
  }
  return object;
}

Task<> read_history(Context& context) {
  const std::string project = readable_project(context, context.subject);
  const int64_t before = context.number("before", INT64_MAX, 1, INT64_MAX);
  const int64_t most = context.number("limit", 100, 1, kMostDeeds);
  const std::vector<iam::Deed> deeds = co_await context.services.iam.history(project, before, most);
  const json::object object = describe_history(deeds);
  co_await send_object(context, 200, object);
}

constexpr std::array kProjectRoutes{
    Route{"GET", "v1/projects", "path", list_projects, kByItsSubject},
    Route{"POST", "v1/projects", "", create_project, kByItsSubject, "project.create"},
    Route{"GET", "v1/projects/*", "", inspect_project, kByItsSubject},
    Route{"DELETE", "v1/projects/*", "force", delete_project, kByItsSubject, "project.remove"},
    Route{"PATCH", "v1/projects/*/quota", "", set_project_quota, kByItsSubject, "project.quota"},
    Route{"GET", "v1/projects/*/usage", "", report_usage, kByItsSubject},
    Route{"GET", "v1/projects/*/history", "before limit", read_history, kByItsSubject},
};

}  // namespace

std::span<const Route> project_routes() { return kProjectRoutes; }

}  // namespace dsec::api
