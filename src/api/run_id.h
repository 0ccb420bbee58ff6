#pragma once

#include <string>

#include "base/text.h"

namespace dsec::api {

// 16 characters that are new at each start of the node, by which a client can tell that it has restarted.
inline const std::string& run_id() {
  static const std::string id = random_hex(8);
  return id;
}

}  // namespace dsec::api
