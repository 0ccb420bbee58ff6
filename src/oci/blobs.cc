#include "oci/blobs.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::oci {

constexpr int kMostNestedIndexes = 4;

void Blobs::with_tries(const std::function<void(size_t)>& read) const {
  for (size_t failed = 0;; ++failed) {
    try {
      return read(failed);
    } catch (const Error& error) {
      if (error.code() != Code::digest_mismatch || !error.retryable() || failed + 1 >= most_tries()) throw;
    }
  }
}

std::string Blobs::document(const Descriptor& blob) {
  if (const uint64_t most = blob.is_manifest ? kMostManifestBytes : kMostConfigBytes; blob.size > most) {
    throw Error(Code::limit_exceeded, fmt::format("its {} is larger than {} MiB",
                                                  blob.is_manifest ? "manifest" : "config", most / kMiB));
  }
  std::string text(blob.size + 1, '\0');
  with_tries([&](size_t failed) {
    CheckedBlob input(open(blob, failed), blob);
    while (input.read(std::span(text).subspan(input.bytes_read())) > 0) {
    }
  });
  text.pop_back();
  return text;
}

Manifest Blobs::image_in(Manifest top, const Platform& platform, std::string& digest) {
  for (int depth = 0; top.is_index; ++depth) {
    if (depth == kMostNestedIndexes)
      throw Error(Code::limit_exceeded, "its indexes are nested more than 4 deep");
    const Descriptor chosen = choose(top.images, platform);
    top = parse_manifest(document(chosen));
    digest = chosen.digest;
  }
  return top;
}

size_t CheckedBlob::read(std::span<char> buffer) {
  if (has_ended_ || buffer.empty()) return 0;
  const size_t count = input_(buffer);
  bytes_read_ += count;
  has_ended_ = count == 0;
  if (blob_.digest.empty()) return count;
  if (has_ended_ ? bytes_read_ < blob_.size : bytes_read_ > blob_.size) {
    throw Error(Code::digest_mismatch, fmt::format("{} has {} than the {} bytes that are given for it",
                                                   blob_.digest, has_ended_ ? "fewer" : "more", blob_.size));
  }
  hash_.add({buffer.data(), count});
  if (!has_ended_) return count;
  const std::string found = std::string(kDigestPrefix) + to_hex(hash_.finish());
  if (found == blob_.digest) return 0;
  throw Error(Code::digest_mismatch, fmt::format("the bytes of {} have the digest {}", blob_.digest, found));
}

}  // namespace dsec::oci
