#pragma once

#include <string>

#include "daemon/config.h"
#include "image/image.h"

namespace dsec::daemon {

// Puts a local volume's blob in a store within the data directory, mounts it through a real cache process,
// and throws unless `file` then has `contents`. Needs the layer mounts of that directory.
void try_cache(const Config& config, const image::Volume& volume, int id_map, const std::string& file,
               const std::string& contents);

}  // namespace dsec::daemon
