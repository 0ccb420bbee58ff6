#pragma once

#include <string>

#include "base/fd.h"

// Opening what a caller names. Links are followed, as a command would, but nothing on procfs or sysfs is
// opened, and none of procfs's links is followed. Failures throw Code::file_error.
namespace dsec::agent {

Fd open_path(const std::string& path, int flags);

// Refuses anything else, without waiting on a FIFO.
Fd open_regular(const std::string& path, int flags);

// Like `mkdir -p`. False if the directory was there.
bool make_directories(const std::string& path);

// Whether the path, or its nearest parent that exists, is on the sandbox's disk and not in /dev or the like.
bool is_on_disk(std::string path);
bool is_on_disk(int file);

}  // namespace dsec::agent
