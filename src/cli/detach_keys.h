#pragma once

#include <string>
#include <string_view>

namespace dsec::cli {

// The bytes of keys as Docker spells them: "ctrl-p,ctrl-q", or single characters. Throws
// Code::invalid_argument.
std::string parse_keys(std::string_view names);

// Looks for a run of keys in what is typed. No keys are never found.
class KeyFinder {
 public:
  explicit KeyFinder(std::string keys) : keys_(std::move(keys)) {}

  // Returns what to pass on. Keys that may begin the run are held back until that is known.
  std::string filter(std::string_view typed);
  bool is_found() const { return !keys_.empty() && held_ == keys_; }

 private:
  std::string keys_;
  std::string held_;
};

}  // namespace dsec::cli
