#pragma once

#include <string>
#include <vector>

#include "daemon/finding.h"

namespace dsec::daemon {

// What is quick to check, as each start of a node does.
// Changes nothing, but may load kernel modules. `data_dir` need not exist.
std::vector<Finding> check_host(const std::string& data_dir);

}  // namespace dsec::daemon
