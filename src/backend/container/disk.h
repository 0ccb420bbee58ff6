#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "backend/container/blank_disks.h"
#include "base/fd.h"

// A container's writable disk, within its directory `home`. With no limit it is that directory itself. With
// one it is ext4 in a sparse file there, so that the host needs no quotas and spends only what is written.
namespace dsec::backend {

// Returns the directory to give mount_root().
Fd make_limited_disk(int home, uint64_t limit, BlankDisks& blanks);

// Before the directory is removed. No error if there is no such disk.
void drop_limited_disk(const std::string& home);

// These two take the container's root, open for reading.
uint64_t bytes_on_limited_disk(int root);

// A sparse file fails a write long after the program was told that it worked, if the host's disk is full.
bool has_lost_writes(int home, int root);

// Adds up the files of a disk with no limit. Safe across threads.
class DiskSurvey {
 public:
  void take(int home);  // Of a large tree, only so often that this takes a tenth of a core.

  // Null before the first, and for a tree that is too large or too deep.
  std::optional<uint64_t> bytes() const;

 private:
  mutable std::mutex mutex_;
  std::optional<uint64_t> bytes_;
  std::chrono::steady_clock::time_point stands_until_;
};

// These two are for a disk with no limit. The second spares a sandbox that has written a tenth of the host's
// disk, or more than can be counted: or else filling it would escape a bad reward.
bool is_nearly_full(const std::string& home);
bool is_crowded_out(int home, DiskSurvey& survey);

}  // namespace dsec::backend
