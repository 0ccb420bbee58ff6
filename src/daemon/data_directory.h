#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "base/fd.h"
#include "daemon/config.h"
#include "image/store.h"
#include "node/records.h"

namespace dsec::daemon {

// A node's data directory, opened and locked against a second node. Open it before any thread starts.
struct DataDirectory {
  explicit DataDirectory(const Config& config);

  Fd lock;
  node::Records records;
  image::Store images;
  std::unique_ptr<backend::Backend> backend;
};

}  // namespace dsec::daemon
