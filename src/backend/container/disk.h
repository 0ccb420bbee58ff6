#pragma once

#include <cstdint>
#include <string>

#include "backend/container/blank_disks.h"
#include "base/fd.h"

// A container's writable disk, within its directory `home`. With no limit it is that directory itself. With
// one it is ext4 in a sparse file there, so that the host needs no quotas and spends only what is written.
namespace dsec::backend {

// Returns the directory to give mount_root().
Fd make_limited_disk(int home, uint64_t limit, BlankDisks& blanks);

// The same directory again, also under a later node. The container must still be running.
Fd reopen_limited_disk(int home);

// Before the directory is removed. No error if there is no such disk.
void drop_limited_disk(const std::string& home);

// These two take the container's root, open for reading.
uint64_t bytes_on_limited_disk(int root);

// A sparse file fails a write long after the program was told that it worked, if the host's disk is full.
bool has_lost_writes(int home, int root);

}  // namespace dsec::backend
