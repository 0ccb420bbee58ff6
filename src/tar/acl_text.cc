#include "tar/acl_text.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "tree/acl.h"

namespace dsec::tar {
namespace {

using Rule = posix_acl_xattr_entry;

Error refusal(const tree::Entry& entry, const std::string& reason) {
  return {Code::invalid_archive, "member " + quote(entry.path) + " has an ACL " + reason};
}

// "TAG:WHO:PERMISSIONS", to which star and bsdtar add ":ID".
Rule parse_rule(const tree::Entry& entry, std::string_view text, const OwnerNames& names) {
  std::vector<std::string_view> fields = split(text, ':');
  if (fields[0] == "default" || fields[0] == "d") fields.erase(fields.begin());
  if (fields.size() == 2) fields.insert(fields.begin() + 1, "");
  const auto is = [&](std::string_view tag) { return fields[0] == tag || fields[0] == tag.substr(0, 1); };
  if (fields.size() < 3 || fields[2].find_first_not_of("rwx-") != std::string_view::npos ||
      !(is("user") || is("group") || is("mask") || is("other"))) {
    throw refusal(entry, "with the malformed rule " + quote(text));
  }
  Rule rule{.e_id = static_cast<uint32_t>(ACL_UNDEFINED_ID)};
  for (const char letter : fields[2]) {
    rule.e_perm |= letter == 'r' ? ACL_READ : letter == 'w' ? ACL_WRITE : letter == 'x' ? ACL_EXECUTE : 0;
  }
  const std::string_view who = fields[1];
  if (is("mask") || is("other")) {
    rule.e_tag = is("mask") ? ACL_MASK : ACL_OTHER;
  } else if (who.empty()) {
    rule.e_tag = is("user") ? ACL_USER_OBJ : ACL_GROUP_OBJ;
  } else {
    rule.e_tag = is("user") ? ACL_USER : ACL_GROUP;
    std::optional<uint32_t> id = parse_number<uint32_t>(fields.size() > 3 ? fields[3] : who);
    if (!id && who == (is("user") ? names.user : names.group)) id = is("user") ? entry.uid : entry.gid;
    if (!id && who == "root") id = 0;
    if (!id) {
      throw refusal(entry, "that names " + quote(who) +
                               " without a number; make the tar with --xattrs --xattrs-include='*'");
    }
    rule.e_id = *id;
  }
  return rule;
}

std::vector<Rule> parse_rules(const tree::Entry& entry, std::string_view text, const OwnerNames& names) {
  std::vector<Rule> rules;
  for (const std::string_view line : split(text, '\n')) {
    for (std::string_view rule : split(line.substr(0, line.find('#')), ',')) {
      rule = rule.substr(0, rule.find_last_not_of(" \t\r") + 1);
      if (!rule.empty()) rules.push_back(parse_rule(entry, rule, names));
    }
  }
  std::ranges::stable_sort(rules, {}, [](const Rule& rule) { return std::pair(rule.e_tag, rule.e_id); });
  return rules;
}

// Sorted, the mask comes after the owning group, and so takes its place in the mode.
void set_mode(tree::Entry& entry, std::string_view acl) {
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof(Rule) <= acl.size(); at += sizeof(Rule)) {
    Rule rule{};
    std::memcpy(&rule, acl.data() + at, sizeof rule);
    if (rule.e_tag == ACL_USER || rule.e_tag == ACL_GROUP) continue;
    const int shift = rule.e_tag == ACL_USER_OBJ ? 6 : rule.e_tag == ACL_OTHER ? 0 : 3;
    entry.mode = (entry.mode & ~(7U << shift)) | (rule.e_perm & 7U) << shift;
  }
}

}  // namespace

void add_acl_from_text(tree::Entry& entry, std::string_view xattr, std::string_view text,
                       const OwnerNames& names) {
  const std::string name(xattr);
  if (!entry.xattrs.contains(name)) {
    const std::vector<Rule> rules = parse_rules(entry, text, names);
    constexpr size_t kRulesInMode = 3;
    if (rules.empty() || (xattr == tree::kAccessAcl && rules.size() <= kRulesInMode)) return;
    const posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
    entry.xattrs[name]
        .append(reinterpret_cast<const char*>(&header), sizeof header)
        .append(reinterpret_cast<const char*>(rules.data()), rules.size() * sizeof(Rule));
  }
  if (xattr == tree::kAccessAcl) set_mode(entry, entry.xattrs[name]);
}

}  // namespace dsec::tar
