#pragma once

#include "base/error.h"
#include "store/objects.h"

namespace dsec::store {

// The URL has no slash at its end.
std::shared_ptr<Objects> open_directory(const Settings& settings);
std::shared_ptr<Objects> open_s3(const Settings& settings);

// Throws Code::internal unless the key stays within the store.
void check_key(const std::string& key);

Error too_large(const std::string& key, uint64_t most_bytes);

}  // namespace dsec::store
