#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "base/fd.h"
#include "daemon/config.h"
#include "iam/database.h"
#include "image/store.h"
#include "node/records.h"
#include "rollout/database.h"

namespace dsec::daemon {

// Makes the directory if need be, and locks it against a second node. Call it before any thread starts.
Fd lock_data_directory(const std::string& path);

// A node's data directory, opened.
struct DataDirectory {
  explicit DataDirectory(const Config& config)
      : DataDirectory(config, lock_data_directory(config.data_dir)) {}
  DataDirectory(const Config& config, Fd held_lock, bool is_in_cluster = false);

  Fd lock;
  uint64_t cache_bytes;  // An eighth of them is for the images' metadata.
  gpu::Inventory gpus;
  node::Records records;
  iam::Database iam_records;
  rollout::Database rollouts;
  image::Store images;
  std::unique_ptr<backend::Backend> backend;
};

}  // namespace dsec::daemon
