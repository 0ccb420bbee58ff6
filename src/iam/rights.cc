#include "iam/rights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>

#include "base/error.h"
#include "base/text.h"
#include "iam/names.h"

namespace dsec::iam {
namespace {

constexpr auto kRightNames = std::to_array<std::string_view>(
    {"sandbox.create", "sandbox.read",   "sandbox.exec", "sandbox.download", "sandbox.upload",
     "sandbox.pause",  "sandbox.stop",   "sandbox.fork", "sandbox.verify",   "sandbox.network",
     "log.read",       "job.control",    "fncall.run",   "image.read",       "image.pull",
     "image.write",    "image.remove",   "image.export", "image.share",      "token.create",
     "project.read",   "project.manage", "node.read",    "node.manage"});
static_assert(Rights::from_to(Right{}, static_cast<Right>(kRightNames.size() - 1)) == kAllRights);

Rights rights_matching(std::string_view pattern) {
  const bool is_group = pattern == "*" || pattern.ends_with(".*");
  Rights rights;
  for (size_t index = 0; index < kRightNames.size(); ++index) {
    const std::string_view name = kRightNames.at(index);
    if (is_group ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern)
      rights = rights | Rights{static_cast<Right>(index)};
  }
  return rights.has(Right::node_manage) ? rights | Rights{Right::node_read} : rights;
}

}  // namespace

std::string_view name_of(Right right) { return kRightNames.at(static_cast<size_t>(right)); }

Rights parse_rights(const std::vector<std::string>& names) {
  Rights rights;
  for (const std::string& name : names) {
    const Rights named = rights_matching(boost::to_lower_copy(name));
    if (named.empty()) {
      throw Error(Code::invalid_argument, fmt::format("there is no right {}; there are *, GROUP.*, {}",
                                                      quote(name), fmt::join(kRightNames, ", ")));
    }
    rights = rights | named;
  }
  return rights;
}

std::vector<std::string> names_of(Rights rights) {
  if (rights == kAllRights) return {"*"};
  if (rights.has(Right::node_manage)) rights = rights - Rights{Right::node_read};  // It goes without saying.
  std::vector<std::string> names;
  for (size_t index = 0; index < kRightNames.size(); ++index) {
    const auto right = static_cast<Right>(index);
    if (!rights.has(right)) continue;
    const std::string_view name = name_of(right);
    const std::string pattern = std::string(name.substr(0, name.find('.'))) + ".*";
    const Rights group = rights_matching(pattern);
    const bool is_whole = group != Rights{right} && (group - rights).empty();
    names.emplace_back(is_whole ? pattern : name);
    if (is_whole) rights = rights - group;
  }
  return names;
}

std::string describe(Rights rights) { return fmt::format("{}", fmt::join(names_of(rights), ", ")); }

Rights Scope::at(const Place& place) const {
  if (is_narrow() ? place.project != project : !is_within(place.project, project)) return {};
  const bool has_job = !job || place.is_any_job || place.job == job;
  const bool has_sandbox = sandboxes.empty() || place.is_any_sandbox ||
                           (place.sandbox && std::ranges::count(sandboxes, *place.sandbox) > 0);
  return has_job && has_sandbox ? rights : rights - kRightsOnWork;
}

}  // namespace dsec::iam
