#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::node {

// One line of a sandbox's audit. docs/rewards.md has the words.
struct Finding {
  std::string kind;
  std::string subject;
  std::string detail;
  uint64_t count = 1;
};

std::string findings_to_json(const std::vector<Finding>& findings);
std::vector<Finding> findings_from_json(std::string_view list);

// Leaves out what the rules allowed and the network failed to reach.
std::vector<Finding> findings_from_refusals(std::string_view list);

}  // namespace dsec::node
