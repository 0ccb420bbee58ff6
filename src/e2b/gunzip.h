#pragma once

#include <memory>

#include "async/io.h"

namespace dsec::e2b {

// What `packed` holds in gzip. It ends only once the checksum has matched, and throws Code::invalid_argument
// for damage. Unlike tar::decompress it needs no thread, which a slow client would hold.
std::unique_ptr<async::Input> gunzip(async::Input& packed);

}  // namespace dsec::e2b
