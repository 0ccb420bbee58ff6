#pragma once

#include <functional>

#include "tar/tar.h"

namespace dsec::tar {

// Passes on, as one gzip stream, all that `produce` writes to its argument.
void gzip(const std::function<void(const Output&)>& produce, const Output& output);

}  // namespace dsec::tar
