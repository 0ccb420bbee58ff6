#pragma once

#include <memory>

#include "base/fd.h"
#include "tree/entry.h"

namespace dsec::tree {

struct ExtractOptions {
  // For a tree from a sandbox onto a client's disk: setuid and setgid bits and FIFOs are dropped.
  bool untrusted = false;
  bool keeps_owners = false;  // Takes the right to give files away.
};

// Writes a tree into the directory `root`, as the calling user, keeping modes and times.
//
// Nothing is written outside `root`, whatever the entries say or links exist. An existing link to a
// directory inside `root` is kept, as /bin often must be; any other link in the way is replaced.
// Existing directories, `root` among them, keep their modes. Devices and xattrs are left out.
// A file is never replaced by a directory, nor a directory by anything. A file that doesn't arrive
// whole is removed, and the one that it would have replaced stays.
// Needs no /proc. Throws Code::file_error, naming the entry.
std::unique_ptr<Sink> make_extractor(Fd root, const ExtractOptions& options = {});

}  // namespace dsec::tree
