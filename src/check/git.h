#pragma once

#include <string>

#include "check/finding.h"

namespace dsec::checking {

void start_git();  // While the host's files are still in reach.

// Finds what the checkout's repository holds beyond HEAD's history, and passwords in its remotes.
void check_git(const std::string& checkout, Findings& findings);

void find_later_clones(const std::string& checkout, const std::vector<std::string>& repositories,
                       Findings& findings);

}  // namespace dsec::checking
