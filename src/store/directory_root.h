#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "store/bounded_calls.h"
#include "store/objects.h"

namespace dsec::store {

// A store's directory, opened for one try of one call, so that all which the call sees is of one mount.
// Throws Transient for what may pass.
class DirectoryRoot {
 public:
  // A directory that doesn't exist holds nothing.
  DirectoryRoot(const std::string& path, const BoundedCalls::Headway& headway);

  // At most `size` bytes.
  std::optional<std::string> read(const std::string& key, uint64_t at, uint64_t size) const;
  std::optional<Listed> stat(const std::string& key) const;
  std::vector<Listed> list(const std::string& directory) const;

  // Makes the directory if need be. `next` gives the contents piece by piece, and then an empty one.
  void write(const std::string& key, const std::function<std::string_view(uint64_t at)>& next);
  void remove(const std::string& key) const;

 private:
  Fd open_existing(const std::string& key, int flags) const;
  Fd ensure_directory(const std::string& key) const;
  void list_into(std::vector<Listed>& found, int directory, const std::string& key) const;

  const std::string& path_;
  const BoundedCalls::Headway& headway_;
  Fd root_;
};

}  // namespace dsec::store
