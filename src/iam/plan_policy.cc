// The plans for grants and shares.

#include <fmt/format.h>

#include "base/text.h"
#include "iam/plans.h"

namespace dsec::iam {
namespace {

constexpr size_t kMostGrantsEach = 64;  // Of one principal in one project.
constexpr size_t kMostScopeSandboxes = 256;
constexpr size_t kMostJobBytes = 256;
constexpr Rights kRightsOnWholeProjects{Right::image_share, Right::project_read, Right::project_manage,
                                        Right::node_read, Right::node_manage};

// So nobody learns of, or has a say over, a principal of a project that is not theirs.
void require_say_over(Caller& caller, const std::string& principal, const Scope& scope) {
  note_deed(caller, scope.project, principal, describe(scope));
  caller.require(Right::project_manage, {scope.project});
  if (!is_within(scope.project, home_of(principal))) {
    throw Error(Code::invalid_argument,
                fmt::format("{} can have rights only in its own project and those under it, and not in {}",
                            quote(principal), quote(shown(scope.project))));
  }
  caller.require(Right::project_manage, {home_of(principal)});
  caller.directory().project(scope.project);
  if (is_manager(principal)) {
    throw Error(Code::invalid_argument,
                "a 'manager' has no grants: each of its tokens has the rights that it was made with");
  }
  caller.directory().principal(principal);
}

void require_right_to_share(Caller& caller, const Share& share) {
  note_deed(caller, share.owner, share.image, "with " + shown(share.to));
  caller.require(Right::image_share, {share.owner});
  caller.directory().project(share.owner);
}

}  // namespace

void require_valid(const Scope& scope) {
  if (scope.rights.empty()) throw Error(Code::invalid_argument, "rights is empty");
  const auto is_bad_name = [](const std::string& name) {
    return name.empty() || name.size() > kMostJobBytes || name.find('\0') != std::string::npos;
  };
  if (scope.job && is_bad_name(*scope.job))
    throw Error(Code::invalid_argument, "job must have from 1 to 256 bytes, and no NUL");
  if (scope.sandboxes.size() > kMostScopeSandboxes)
    throw Error(Code::limit_exceeded, "sandboxes holds at most 256 ids");
  if (std::ranges::any_of(scope.sandboxes, is_bad_name))
    throw Error(Code::invalid_argument, "sandboxes holds what is no id");
  if (const Rights wide = scope.rights & kRightsOnWholeProjects; scope.is_narrow() && !wide.empty())
    throw Error(Code::invalid_argument,
                describe(wide) + " is for a whole project, and not for a job or sandboxes");
}

std::string describe(const Scope& scope) {
  std::string text = describe(scope.rights);
  if (scope.job) text += "; job " + quote(*scope.job);
  if (const size_t count = scope.sandboxes.size(); count > 0)
    text +=
        "; sandbox " + quote(scope.sandboxes[0]) + (count > 1 ? fmt::format(" and {} more", count - 1) : "");
  return text;
}

Change grant(Caller& caller, const std::string& principal, const Scope& scope) {
  require_say_over(caller, principal, scope);
  require_valid(scope);
  caller.require_all(scope.rights, {scope.project, scope.job});
  const auto others = caller.directory().all<Grant>().in(scope.project, principal + ' ');
  for (const Grant* const other : others) {
    if (other->scope.job != scope.job || other->giver.tokens != caller.chain().tokens) continue;
    Grant wider = *other;
    wider.scope.rights = wider.scope.rights | scope.rights;
    return {.put = {wider}};
  }
  if (others.size() >= kMostGrantsEach)
    throw Error(Code::limit_exceeded, "a principal has at most 64 grants in one project");
  return {.put = {Grant{random_hex(8), principal, scope, caller.chain(), caller.directory().now()}}};
}

Change withdraw(Caller& caller, const std::string& principal, const Scope& scope) {
  require_say_over(caller, principal, scope);
  Change change;
  for (const Grant* const grant : caller.directory().all<Grant>().in(scope.project, principal + ' ')) {
    if ((scope.job && grant->scope.job != scope.job) || (grant->scope.rights & scope.rights).empty())
      continue;
    Grant narrower = *grant;
    narrower.scope.rights = narrower.scope.rights - scope.rights;
    (narrower.scope.rights.empty() ? change.removed : change.put).emplace_back(narrower);
  }
  if (!change.put.empty() || !change.removed.empty()) return change;
  throw Error(Code::not_found, fmt::format("the policy of {} has no such grant to {}",
                                           quote(shown(scope.project)), quote(principal)));
}

Change share(Caller& caller, const std::string& owner, const std::string& image, const std::string& to) {
  const Share share{owner, image, to, caller.chain(), caller.directory().now()};
  require_right_to_share(caller, share);
  caller.require(Right::image_read, {owner});
  // Whether a lab's images leave it is for the lab to say.
  if (!is_within(to, top_of(owner))) caller.require(Right::image_share, {top_of(owner)});
  if (caller.may(Right::project_read, {to})) caller.directory().project(to);  // Others must not learn that.
  return {.put = {share}};
}

Change unshare(Caller& caller, const std::string& owner, const std::string& image, const std::string& to) {
  const Share wanted{owner, image, to};
  require_right_to_share(caller, wanted);
  if (const Share* const found = caller.directory().all<Share>().find(owner, wanted.key()))
    return {.removed = {*found}};
  throw Error(Code::not_found,
              fmt::format("there is no share of {} with {}", quote(image), quote(shown(to))));
}

}  // namespace dsec::iam
