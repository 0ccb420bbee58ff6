#include "node/project_removal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "iam/plans.h"
#include "image/reference.h"
#include "node/image_calls.h"

namespace dsec::node {
namespace {

using async::Task;

std::string in_words(const Holdings& held) {
  std::vector<std::string> parts;
  for (const auto& [count, one, many] : {std::tuple(held.projects, "project", "projects"),
                                         {held.sandboxes, "sandbox", "sandboxes"},
                                         {held.images, "image", "images"},
                                         {held.rollouts, "rollout or result", "rollouts or results"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, count == 1 ? one : many));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

// A shared store may have more, of projects that only other nodes know.
Task<std::vector<std::string>> find_own_images(Services& services, const std::string& path) {
  std::vector<std::string> names = co_await services.stored.names_within(path);
  std::erase_if(names, [&](const std::string& name) {
    return services.iam.directory().all<iam::Project>().find(image::project_in(name)) == nullptr;
  });
  co_return names;
}

// Its own comes first.
std::vector<std::string> paths_within(Services& services, const std::string& path) {
  std::vector<std::string> paths{path};
  for (const iam::Project* const each : services.iam.directory().all<iam::Project>().within(path)) {
    if (each->path != path) paths.push_back(each->path);
  }
  return paths;
}

Holdings take_stock(const Node& node, Services& services, const std::string& path, size_t images,
                    const Holdings& beyond, bool is_forced) {
  const Holdings held{
      .projects = std::max<size_t>(services.iam.directory().all<iam::Project>().within(path).size(), 1) - 1,
      .sandboxes = node.count({.project = path, .with_subprojects = true}) + beyond.sandboxes,
      .images = images,
      .rollouts = beyond.rollouts};
  if (is_forced || held.projects + held.sandboxes + held.images + held.rollouts == 0) return held;
  throw Error(
      Code::project_not_empty,
      fmt::format(
          "the project {} still holds {}; --force or force=True removes all that{}", quote(path),
          in_words(held),
          held.images > 0 && services.images.is_shared() ? ", the images for every node of the store" : ""));
}

}  // namespace

Task<Holdings> remove_project(Node& node, Services& services, iam::Caller& caller, const std::string& path,
                              bool is_forced, const Dependents& dependents) {
  iam::require_removable(caller, path);
  // Once before it is closed, so that a refused removal disturbs no work there.
  std::vector<std::string> images;
  if (!is_forced) images = co_await find_own_images(services, path);
  std::vector<std::string> projects = paths_within(services, path);
  Holdings beyond = co_await dependents.count(projects);
  take_stock(node, services, path, images.size(), beyond, is_forced);

  iam::require_removable(caller, path);
  const iam::Ledger::Closure closure = services.iam.ledger().close(path);
  images = co_await find_own_images(services, path);
  projects = paths_within(services, path);
  beyond = co_await dependents.count(projects);
  const Holdings held = take_stock(node, services, path, images.size(), beyond, is_forced);
  if (held.rollouts > 0) caller.require(iam::Right::job_control, {path});
  if (held.sandboxes > 0) caller.require(iam::Right::sandbox_stop, {path});
  if (held.images > 0) caller.require(iam::Right::image_remove, {path});
  if (held.sandboxes + held.images > 0) {
    caller.deed.project = path;
    caller.deed.detail = "begun, with " + in_words(held);
    const std::optional<Error> none;
    co_await services.iam.record(caller, none);  // The node may not live to tell the end.
  }
  co_await dependents.remove(projects);
  co_await node.forget_project(path);
  for (const std::string& name : images) {
    try {
      co_await remove_image(services, name);
    } catch (const Error& error) {
      if (error.code() != Code::image_not_found) throw;
    }
  }
  caller.deed.detail = in_words(held);
  const std::function<iam::Change()> plan = [&] {
    take_stock(node, services, path, 0, {}, is_forced);
    return iam::remove_project(caller, path);
  };
  co_await services.iam.commit(caller, plan);
  // Other nodes took its work until now.
  if (services.is_in_cluster) co_await dependents.remove(projects);
  co_return held;
}

}  // namespace dsec::node
