#pragma once

#include "cache/loader.h"

namespace dsec::cache {

// Serves the mount behind kFuseFd, where every pack is a read-only file, until the mount has gone.
void serve_packs(Loader& loader);

}  // namespace dsec::cache
