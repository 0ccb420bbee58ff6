#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "tree/entry.h"

namespace dsec::tree {

struct WalkOptions {
  bool xattrs = false;  // Reading them needs /proc.

  // The names to visit in the directory that was just sent, in place of all.
  std::function<std::vector<std::string>(const std::string& path, int directory)> list;

  // Takes the length of each hole, in place of the sink's getting so many zeros.
  std::function<void(uint64_t bytes)> skip;
};

// Sends what lies at `path` to `sink`: a directory as the root "" and all below it, parents first and
// sorted by name; anything else as one entry under the last part of `path`.
//
// `path` itself may be a link; below it none is followed. Sockets are left out, and so are the
// contents of procfs and sysfs. A file that changes size meanwhile is cut or padded with zeros to
// the size that was announced. Throws Code::file_error, naming the path: also when `path` lies in
// procfs or sysfs or goes through one of procfs's links to open files, and for a path of over 4,095
// bytes below it. Throws Code::limit_exceeded past a HoleBudget.
void walk(const std::string& path, Sink& sink, const WalkOptions& options = {});

// The same for an open directory, which errors call `name`.
void walk(Fd directory, const std::string& name, Sink& sink, const WalkOptions& options = {});

}  // namespace dsec::tree
