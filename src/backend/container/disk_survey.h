#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace dsec::backend {

// Adds up the files of a container's disk that has no limit. Safe across threads.
class DiskSurvey {
 public:
  void take(int home);  // Of a large tree, only so often that this takes a tenth of a core.

  // Null before the first, and for a tree that is too large or too deep.
  std::optional<uint64_t> bytes() const;

  // Whether it has under a tenth of the host's disk and inodes, with the deleted files that it holds open.
  // False if in doubt, or else filling that disk would escape a bad reward.
  bool is_small_part(int home, const std::vector<pid_t>& processes) const;

 private:
  mutable std::mutex mutex_;
  std::optional<uint64_t> bytes_;
  size_t entries_ = 0;
  std::chrono::steady_clock::time_point stands_until_;
};

}  // namespace dsec::backend
