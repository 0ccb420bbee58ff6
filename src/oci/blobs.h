#pragma once

#include <functional>
#include <string>

#include "digest/sha256.h"
#include "oci/documents.h"
#include "tar/tar.h"

namespace dsec::oci {

// Where an image's parts lie: a registry or an archive. Safe across threads.
class Blobs {
 public:
  virtual ~Blobs() = default;

  // The bytes, unchecked. Those of a later try may come from another place.
  virtual tar::Input open(const Descriptor& blob, size_t failed_tries) = 0;
  virtual size_t most_tries() const = 0;

  // Calls `read` with the count of failed tries, until it meets no bytes that were damaged on their way.
  void with_tries(const std::function<void(size_t failed_tries)>& read) const;

  // A manifest or config, checked.
  std::string document(const Descriptor& blob);

  // Follows an index down to the manifest of the platform. `digest` is that of `top`, and becomes the
  // result's.
  Manifest image_in(Manifest top, const Platform& platform, std::string& digest);
};

// Ends only if the size and the digest were right, and else throws Code::digest_mismatch.
class CheckedBlob {
 public:
  CheckedBlob(tar::Input input, const Descriptor& blob) : input_(std::move(input)), blob_(blob) {}

  size_t read(std::span<char> buffer);
  uint64_t bytes_read() const { return bytes_read_; }

 private:
  tar::Input input_;
  const Descriptor& blob_;
  Sha256 hash_;
  uint64_t bytes_read_ = 0;
  bool has_ended_ = false;
};

}  // namespace dsec::oci
