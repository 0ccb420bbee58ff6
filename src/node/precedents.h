#pragma once

#include <cstdint>
#include <vector>

#include "node/blame.h"

namespace dsec::node {

// The paths and users that callers' calls to one sandbox have written or used, such as uploaded tests.
// The images know nothing of them, but if one goes missing, that too is the sandbox's doing.
// It remembers the first 1,024, by hashes that are stored.
class Precedents {
 public:
  Precedents(const Setting& setting, std::vector<int64_t> stored);

  // Returns the hashes that are new.
  std::vector<int64_t> note_success(const Attempt& attempt);

  // Whether `error` is the lack of something that is known to have been there.
  bool explain(const Attempt& attempt, const Error& error) const;

  const std::vector<int64_t>& hashes() const { return hashes_; }

 private:
  void add(const std::string& key);
  bool has(const std::string& key) const;

  std::vector<int64_t> hashes_;
};

}  // namespace dsec::node
