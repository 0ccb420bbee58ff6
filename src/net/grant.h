#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "net/settings.h"

namespace dsec::net {

using Rules = std::map<std::string, bool>;

inline constexpr size_t kMaxRules = 256;  // With each host of a mirror counted.
inline constexpr size_t kMaxClosedRanges = 32;

// A rule with the node's settings filled in, so that it means the same under other settings.
struct Grant {
  enum class Kind : uint8_t { everything, addresses, domain, mirror, service, sandbox, index, hidden, node };

  Kind kind = Kind::everything;
  bool allows = false;
  std::string subject;  // A CIDR, a pattern of names, or what parse_hiding() gives.
  Ports ports;
  std::string place;  // A service's host, a sandbox's id, or a hash of what an index hides.
  std::string key;    // Of the rule that it came from.

  bool operator==(const Grant&) const = default;
};

// Grants are stored, and sent to gateways of other releases, as lines that may only gain fields at the end.
std::string to_line(const Grant& grant);
Grant parse_grant(std::string_view line);

// Where a rollout's sandboxes reach the node, whatever their rules say. The second is for a worker alone.
inline constexpr const char* kModelHost = "model.dsec.internal";
inline constexpr const char* kApiHost = "api.dsec.internal";
std::string grant_of_node(const char* host);

bool grants_index(const std::vector<std::string>& lines);

// The id of the sandbox that a name means. Throws if there is none.
using FindSandbox = std::function<std::string(const std::string& name)>;

// Errors name the rule.
std::optional<std::string> first_sandbox_named(const Rules& rules);
std::vector<Grant> compile(const Rules& rules, const Settings& settings, const FindSandbox& find_sandbox);

}  // namespace dsec::net
