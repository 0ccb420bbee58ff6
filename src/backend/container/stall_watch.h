#pragma once

#include <cstdint>
#include <optional>

namespace dsec::backend {

// A command that sleeps in splice() holds its pipe's lock. The agent then sleeps at its next touch of
// that pipe, whatever O_NONBLOCK says, and not even SIGKILL wakes it.
class StallWatch {
 public:
  // Whether the process waits for a pipe's lock, and has not run since the last call.
  bool is_stuck(int pidfd);

 private:
  std::optional<uint64_t> switches_;
};

}  // namespace dsec::backend
