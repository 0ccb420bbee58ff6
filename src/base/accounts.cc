#include "base/accounts.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr off_t kMaxFileBytes = 4 * kMiB;
constexpr size_t kMaxGroups = 1024;

std::optional<uint32_t> parse_id(std::string_view text) {
  const auto id = parse_number<uint32_t>(text);
  return id && *id < kSandboxIds ? id : std::nullopt;
}

// A line of either file: both have the name first, and the id third.
struct Line {
  std::vector<std::string_view> fields;
  uint32_t id;
};

// Calls `visit` on each well-formed line, until it returns true.
template <typename Visit>
void scan(std::string_view text, size_t least_fields, Visit visit) {
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    auto fields = split(line, ':');
    const auto id = fields.size() >= least_fields ? parse_id(fields[2]) : std::nullopt;
    if (id && visit(Line{std::move(fields), *id})) return;
  }
}

std::string read_untrusted(int root, const std::string& path) {
  const Fd file =
      try_open_resolving(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_IN_ROOT | RESOLVE_NO_XDEV);
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode)) return {};
  std::string text(std::min(status.st_size, kMaxFileBytes), '\0');
  text.resize(read_full(file.get(), text));
  return text;
}

uint32_t resolve_group(std::string_view name, std::string_view group) {
  auto gid = name == "root" ? 0 : parse_id(name);
  scan(group, 3, [&](const Line& line) {
    if (!gid && line.fields[0] == name) gid = line.id;
    return gid.has_value();
  });
  if (!gid) throw Error(Code::unknown_user, "no group " + quote(name) + " in the sandbox's /etc/group");
  return *gid;
}

}  // namespace

Account resolve_account(std::string_view user, std::string_view passwd, std::string_view group) {
  const size_t colon = user.find(':');
  const std::string_view wanted = user.substr(0, colon);
  const auto uid = wanted == "root" ? 0 : parse_id(wanted);

  Account account{.uid = uid.value_or(0), .home = uid == 0U ? "/root" : "/"};
  std::optional<std::string_view> name;
  scan(passwd, 6, [&](const Line& line) {
    const auto gid = parse_id(line.fields[3]);
    if (!gid || (uid ? line.id != *uid : line.fields[0] != wanted)) return false;
    account = {.uid = line.id, .gid = *gid, .home = std::string(line.fields[5])};
    name = line.fields[0];
    return true;
  });
  if (!name && !uid) {
    throw Error(Code::unknown_user, "no user " + quote(wanted) + " in the sandbox's /etc/passwd");
  }

  if (colon != std::string_view::npos) account.gid = resolve_group(user.substr(colon + 1), group);
  account.groups = {account.gid};
  if (name && colon == std::string_view::npos) {
    scan(group, 4, [&](const Line& line) {
      const auto members = split(line.fields[3], ',');
      if (line.id != account.gid && std::ranges::count(members, *name) > 0) account.groups.push_back(line.id);
      return account.groups.size() == kMaxGroups;
    });
  }
  return account;
}

Account find_account(int root, std::string_view user) {
  return resolve_account(user, read_untrusted(root, "etc/passwd"), read_untrusted(root, "etc/group"));
}

}  // namespace dsec
