#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "check/finding.h"
#include "tree/patterns.h"

namespace dsec::checking {

// What one pass over all names tells. Paths are absolute.
struct Survey {
  uint64_t entries = 0;
  uint64_t bytes = 0;
  std::vector<std::string> repositories;  // Of git: checkouts, and bare ones.
  std::vector<std::string> installed;     // Directories and modules where package managers put theirs.
  std::vector<std::string> archives;      // Wheels and the like.
};

// Also finds history, credentials and what is too large.
Survey survey(const tree::Patterns& ignored, Findings& findings);

void check_variables(const std::vector<std::string>& names, Findings& findings);

bool has_login(std::string_view text);  // In a URL of http or https.

// The start of a regular file. Empty for anything else.
std::string read_start(const std::string& path);

}  // namespace dsec::checking
