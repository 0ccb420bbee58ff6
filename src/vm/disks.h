#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec::vm {

// One of a guest's disks, as the files of vm/plan.h. Only QEMU reads what is in them.
class Disk {
 public:
  Disk(int directory, std::string name) : directory_(directory), name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  std::string layer(size_t index) const { return name_ + "." + std::to_string(index); }
  size_t layers() const;

  // Lowest first, and the last for writing. If that one is shared, it adds an empty one.
  std::vector<Fd> open() const;

  uint64_t length() const;       // Of its files, added up.
  uint64_t taken_bytes() const;  // Of the host's disk.

  // Once QEMU has copied all the qcow2 files into the last, and has ended.
  void drop_middle_layers() const;

 private:
  int directory_;
  std::string name_;
};

bool is_shared(int directory, const std::string& file);

// An empty qcow2 file, version 3, for a disk of that size.
std::string make_empty_qcow2(uint64_t disk_bytes);

}  // namespace dsec::vm
