#pragma once

#include "node/sandbox.h"

namespace dsec::node {

struct FileChange {
  const char* change;  // "added", "changed" or "deleted".
  std::optional<tree::Kind> kind;
  uint64_t size = 0;
};

struct ChangedFiles {
  std::map<std::string, FileChange> by_path;
  bool is_truncated = false;
};

// How a sandbox's disk differs from its images. It reads no contents, and is no activity. A pause goes on,
// though a guest is woken for the time.
async::Task<ChangedFiles> list_changed_files(Services& services, Sandbox& sandbox, size_t most,
                                             async::Cancellation& cancellation);

}  // namespace dsec::node
