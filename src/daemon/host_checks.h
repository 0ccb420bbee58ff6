#pragma once

#include <string>
#include <vector>

namespace dsec::daemon {

// One thing that a node needs of its host.
struct Finding {
  std::string name;
  bool is_met = false;
  std::string detail;
  std::string remedy;  // Empty when it is met.
};

// Changes nothing, but may load kernel modules. `data_dir` need not exist.
std::vector<Finding> check_host(const std::string& data_dir);

}  // namespace dsec::daemon
