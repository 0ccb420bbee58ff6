#include "node/project_removal.h"

#include <fmt/format.h>

#include "base/text.h"
#include "iam/plans.h"
#include "node/image_calls.h"

namespace dsec::node {
namespace {

using async::Task;

std::string in_words(const Holdings& held) {
  return fmt::format("{} projects, {} sandboxes and {} images", held.projects, held.sandboxes, held.images);
}

Holdings take_stock(const Node& node, Services& services, const std::string& path, size_t images,
                    bool is_forced) {
  const Holdings held{
      .projects = std::max<size_t>(services.iam.directory().all<iam::Project>().within(path).size(), 1) - 1,
      .sandboxes = node.count({.project = path, .with_subprojects = true}),
      .images = images};
  if (is_forced || held.projects + held.sandboxes + held.images == 0) return held;
  throw Error(Code::project_not_empty, fmt::format("the project {} still holds {}; with force they go too",
                                                   quote(path), in_words(held)));
}

}  // namespace

Task<Holdings> remove_project(Node& node, Services& services, iam::Caller& caller, const std::string& path,
                              bool is_forced) {
  iam::require_removable(caller, path);
  // Once before it is closed, so that a refused removal disturbs no work there.
  std::vector<std::string> images;
  if (!is_forced) images = co_await services.stored.names_within(path);
  take_stock(node, services, path, images.size(), is_forced);

  iam::require_removable(caller, path);
  const iam::Ledger::Closure closure = services.iam.ledger().close(path);
  images = co_await services.stored.names_within(path);
  const Holdings held = take_stock(node, services, path, images.size(), is_forced);
  co_await node.forget_project(path);
  for (const std::string& name : images) {
    try {
      co_await remove_image(services, name);
    } catch (const Error& error) {
      if (error.code() != Code::image_not_found) throw;
    }
  }
  caller.deed.detail = is_forced ? "with " + in_words(held) : "";
  const std::function<iam::Change()> plan = [&] {
    take_stock(node, services, path, 0, is_forced);
    return iam::remove_project(caller, path);
  };
  co_await services.iam.commit(caller, plan);
  co_return held;
}

}  // namespace dsec::node
