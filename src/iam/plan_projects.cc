// The plans for projects, principals and their quotas.

#include <fmt/format.h>

#include "base/text.h"
#include "iam/plans.h"

namespace dsec::iam {
namespace {

Amounts changed_quota(Amounts quota, const QuotaChange& change, const Amounts& bound) {
  for (const ResourceKind& kind : kResources) {
    const int64_t limit = quota[kind.resource] = change[kind.resource].value_or(quota[kind.resource]);
    // With no limit of its own, it is still bound by those above.
    if (!change[kind.resource] || limit == kUnlimited || limit <= bound[kind.resource]) continue;
    throw Error(Code::quota_exceeded,
                fmt::format("{} can't be {}: there is only {} to give", kind.quota_name(), kind.show(limit),
                            kind.show(bound[kind.resource])));
  }
  return quota;
}

// A project is made, bounded and removed from above.
void require_parents_right(Caller& caller, const std::string& path) {
  if (path.empty() && !caller.is_administrator())
    throw Error(Code::permission_denied, "only the administrator may change the root project");
  caller.require(Right::project_manage, {parent_of(path)});
}

template <typename Kind>
void remove_all_within(const Directory& directory, const std::string& path, Change& change) {
  for (const Kind* const record : directory.all<Kind>().within(path)) change.removed.emplace_back(*record);
}

}  // namespace

void note_deed(Caller& caller, const std::string& project, const std::string& subject, std::string detail) {
  caller.deed.project = project;
  caller.deed.subject = subject;
  caller.deed.detail = std::move(detail);
}

Change create_project(Caller& caller, const std::string& path, const QuotaChange& quota) {
  note_deed(caller, path, shown(path), describe(quota));
  const Directory& directory = caller.directory();
  require_parents_right(caller, path);
  if (directory.all<Project>().find(path) != nullptr)
    throw Error(Code::already_exists, "there is already a project " + quote(shown(path)));
  Change change;
  for (const std::string& each : lineage_of(path)) {
    if (directory.all<Project>().find(each) != nullptr) break;
    change.put.emplace(change.put.begin(), Project{each, random_hex(16), directory.now()});
  }
  const std::string parent = parent_of(path);
  std::get<Project>(change.put.back()).quota = changed_quota(kNoQuota, quota, directory.quota_of({parent}));
  return change;
}

Change set_project_quota(Caller& caller, const std::string& path, const QuotaChange& quota) {
  note_deed(caller, path, shown(path), describe(quota));
  require_parents_right(caller, path);
  Project project = caller.directory().project(path);
  const std::string parent = parent_of(path);
  project.quota =
      changed_quota(project.quota, quota, path.empty() ? kNoQuota : caller.directory().quota_of({parent}));
  return {.put = {project}};
}

void require_removable(Caller& caller, const std::string& path) {
  caller.deed.subject = shown(path);
  if (path.empty()) throw Error(Code::invalid_argument, "the root project can't be removed");
  require_parents_right(caller, path);
  caller.directory().project(path);
}

Change remove_project(Caller& caller, const std::string& path) {
  require_removable(caller, path);
  caller.deed.project = path;
  const Directory& directory = caller.directory();
  Change change;
  remove_all_within<Project>(directory, path, change);
  remove_all_within<Principal>(directory, path, change);
  remove_all_within<Grant>(directory, path, change);
  remove_all_within<Token>(directory, path, change);
  for (const Share* const share : directory.all<Share>().within("")) {
    if (is_within(share->owner, path) || is_within(share->to, path)) change.removed.emplace_back(*share);
  }
  return change;
}

Change create_principal(Caller& caller, const std::string& id, const QuotaChange& quota) {
  const std::string home = home_of(id);
  note_deed(caller, home, id, describe(quota));
  const Directory& directory = caller.directory();
  caller.require(Right::project_manage, {home});
  directory.project(home);
  if (directory.all<Principal>().find(home, id) != nullptr)
    throw Error(Code::already_exists, "there is already a principal " + quote(id));
  return {
      .put = {Principal{id, directory.now(), changed_quota(kNoQuota, quota, directory.quota_of({home}))}}};
}

Change set_principal_quota(Caller& caller, const std::string& id, const QuotaChange& quota) {
  const std::string home = home_of(id);
  note_deed(caller, home, id, describe(quota));
  caller.require(Right::project_manage, {home});
  if (contains(caller.chain().principals, id))
    throw Error(Code::permission_denied,
                "this token is bound by the quota of " + quote(id) + ", and so can't change it");
  Principal principal = caller.directory().principal(id);
  principal.quota = changed_quota(principal.quota, quota, caller.directory().quota_of({home}));
  return {.put = {principal}};
}

Change remove_principal(Caller& caller, const std::string& id) {
  const std::string home = home_of(id);
  note_deed(caller, home, id);
  const Directory& directory = caller.directory();
  caller.require(Right::project_manage, {home});
  if (contains(caller.chain().principals, id))
    throw Error(Code::permission_denied, "this token came through " + quote(id) + ", and so can't remove it");
  Change change{.removed = {directory.principal(id)}};
  take_back(directory, home, [&](const Chain& chain) { return contains(chain.principals, id); }, change);
  for (const Grant* const grant : directory.all<Grant>().within(home)) {
    if (grant->principal == id && !contains(grant->giver.principals, id)) change.removed.emplace_back(*grant);
  }
  caller.deed.detail = describe_losses(change.put.size(), change.removed.size() - 1);
  return change;
}

}  // namespace dsec::iam
