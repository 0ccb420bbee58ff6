#pragma once

#include <spdlog/spdlog.h>

#include <set>
#include <string>

#include "base/error.h"

namespace dsec::iam {

// Logs the first call with each token that has ended. Some clients, such as verl, score a refusal and say
// nothing.
class LateCalls {
 public:
  void note(const std::string& token, const Error& refusal) {
    if (tokens_.size() == kMostTokens) tokens_.clear();
    if (tokens_.insert(token).second) spdlog::warn("refusing calls with {}: {}", token, refusal.what());
  }

 private:
  static constexpr size_t kMostTokens = 4096;
  std::set<std::string> tokens_;
};

}  // namespace dsec::iam
