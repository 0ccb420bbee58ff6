#pragma once

#include <optional>
#include <span>

#include "oci/repositories.h"

namespace dsec::oci {

// The bytes of one blob, over as many requests as it takes.
class Download {
 public:
  Download(Repositories& repositories, Descriptor blob, size_t skipped_mirrors)
      : repositories_(repositories), blob_(std::move(blob)), skipped_mirrors_(skipped_mirrors) {}

  size_t read(std::span<char> buffer);  // Returns 0 at the end.

 private:
  size_t resume(Repository& repository, std::span<char> buffer);

  Repositories& repositories_;
  Descriptor blob_;
  size_t skipped_mirrors_;
  std::optional<web::Response> response_;
  uint64_t at_ = 0;
};

}  // namespace dsec::oci
