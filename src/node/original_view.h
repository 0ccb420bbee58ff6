#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/accounts.h"
#include "base/fd.h"
#include "node/setting.h"

namespace dsec::node {

// One spelling for an absolute path: no "." or "..", and a slash at the end.
std::string as_directory(const std::string& path);

// In /dev, /proc or /sys, where a sandbox sees nothing of its images.
bool is_under_mount_point(const std::string& path);

// What one user would find in a new sandbox: the images' root, and the workdir that creation makes. It
// goes by modes, and not by ACLs. Paths are absolute.
class OriginalView {
 public:
  OriginalView(int root, const Setting& setting, Account account)
      : root_(root), setting_(setting), account_(std::move(account)) {}

  // `type` is an S_IF* value, or 0 for any. `rights` are R_OK and its kin.
  bool offers(const std::string& path, mode_t type, int rights) const;

  // Whether it is there to be written, or else could be made, parents and all.
  bool can_write(std::string path, mode_t type) const;

  bool can_execute(std::string path, bool is_outline) const;  // There a file of zeros may be any program.

  // Whether the file, or a tar of the tree, takes more than this.
  bool is_larger(const std::string& path, uint64_t bytes) const;
  bool has_more_entries(const std::string& path, size_t count) const;

 private:
  Fd open(const std::string& path, int flags) const;
  std::optional<struct stat> find(const std::string& path, int flags = 0) const;
  bool allows(const struct stat& status, int rights) const;

  int root_;
  const Setting& setting_;
  Account account_;
};

}  // namespace dsec::node
