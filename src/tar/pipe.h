#pragma once

#include "tar/tar.h"

namespace dsec::tar {

// Reads `source` on this thread, at most 4 MiB ahead of `consume`, which runs on another. Both Inputs
// fill the whole buffer unless the stream ends. What `source` throws is thrown to `consume` in its turn,
// and what `consume` throws, to the caller.
void pipe(const Input& source, const std::function<void(const Input&)>& consume);

}  // namespace dsec::tar
