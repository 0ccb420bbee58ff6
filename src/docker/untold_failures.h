#pragma once

#include "base/text.h"
#include "docker/container.h"

namespace dsec::docker {

inline constexpr const char* kStreamingNotes = "docker.streaming.";

// docker-py can't tell an exec's stream that failed from one that ended, and SWE-bench would grade that
// output. So a failure that no client has asked about is the answer to the container's next exec.
class UntoldFailures {
 public:
  explicit UntoldFailures(const std::string& door) : door_(door) {}

  // This process's own end is such a failure. So a note lasts for as long as it streams from a sandbox.
  Task<> begin_stream(Visit& visit, const std::string& sandbox);
  Task<> end_stream(Visit& visit, const std::string& sandbox, const Error* failure);

  Task<> tell(Visit& visit, const Container& container) const;  // Throws one, once.
  static Task<> note_told(Visit& visit, const std::string& sandbox);

 private:
  Task<bool> is_orphaned(Visit& visit, const Container& container, const std::string& note) const;

  const std::string& door_;
  std::string own_note_ = kStreamingNotes + random_hex(8);
  std::map<std::string, size_t> streams_;  // By sandbox.
};

}  // namespace dsec::docker
