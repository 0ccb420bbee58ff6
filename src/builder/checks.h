#pragma once

#include <string>
#include <vector>

#include "async/cancellation.h"
#include "node/services.h"

namespace dsec::builder {

struct CheckSpec {
  std::vector<std::string> images;    // Lowest first.
  std::vector<std::string> projects;  // Absolute paths. If there are none, every git checkout is one.
  std::vector<std::string> ignore;    // Patterns.
};

// Looks for what would give a task's answer away, or slow the platform. Returns the text of a `Check` of
// docs/openapi.yaml.
async::Task<std::string> check_images(node::Services& services, const CheckSpec& spec,
                                      async::Cancellation& cancellation);

}  // namespace dsec::builder
