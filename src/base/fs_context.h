#pragma once

#include <string>

#include "base/error.h"
#include "base/fd.h"

namespace dsec {

// Makes one mount that is attached nowhere, and goes away with its last descriptor. Errors carry the
// kernel's own explanation where it gives one.
class FsContext {
 public:
  explicit FsContext(std::string type);  // Throws Code::missing_feature if the kernel lacks the type.

  FsContext& set(const char* key, const std::string& value);  // At most 255 bytes.
  FsContext& flag(const char* key);
  Fd mount(unsigned attributes);  // MOUNT_ATTR_*

 private:
  Error failure() const;

  std::string type_;
  Fd context_;
};

}  // namespace dsec
