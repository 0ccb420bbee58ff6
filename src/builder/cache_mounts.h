#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/fd.h"
#include "image/keyed_mutex.h"
#include "store/catalog.h"

namespace dsec::builder {

// The directories of `RUN --mount=type=cache`, which a project's builds share. Safe across threads.
class CacheMounts {
 public:
  struct Cache {
    std::string id;
    uint32_t mode = 0755;
    uint32_t uid = 0;
    uint32_t gid = 0;
    bool is_locked = false;  // Against other steps that ask for that.
    std::string realm;

    std::string key() const;
  };

  struct Use {
    Fd directory;  // Its flock keeps collect() away.
    std::unique_ptr<image::KeyedMutex::Lock> lock;
  };

  explicit CacheMounts(std::string path) : path_(std::move(path)) {}

  // Take several in the order of their keys. `while_waiting` may throw, to give up.
  Use use(const Cache& cache, const std::function<void()>& while_waiting);

  store::Collected collect(bool is_dry_run);

 private:
  std::string path_;
  std::mutex mutex_;  // For making and renaming directories.
  image::KeyedMutex locks_;
};

}  // namespace dsec::builder
