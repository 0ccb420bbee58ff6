#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// A sandbox has the user and group ids below this.
inline constexpr uint32_t kSandboxIds = 1U << 30;

// Id 0 of every sandbox is this one on the host. One range for all lets a layer be idmapped once.
inline constexpr uint32_t kFirstHostId = kSandboxIds;

struct Account {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  std::string home;
};

// Finds USER[:GROUP], by name or number, as Docker does: a number needs no entry, and naming a group
// drops the others. Root needs no entry either. Throws Code::unknown_user.
Account resolve_account(std::string_view user, std::string_view passwd, std::string_view group);

// The same, from /etc/passwd and /etc/group in the directory `root`, whose contents are not trusted.
Account find_account(int root, std::string_view user);

}  // namespace dsec
