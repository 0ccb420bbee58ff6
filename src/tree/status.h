#pragma once

#include <sys/stat.h>

#include <string>

#include "tree/entry.h"

namespace dsec::tree {

Kind kind_of(mode_t mode);

// The kind, mode, owner and time.
Entry entry_of(std::string path, const struct stat& status);

// Whether the descriptor is on procfs or sysfs, whose files are the kernel's and not what they seem.
bool is_kernel_view(int fd);

}  // namespace dsec::tree
