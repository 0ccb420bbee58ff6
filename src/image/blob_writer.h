#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "digest/sha256.h"
#include "image/file_tree.h"

namespace dsec::image {

// A blob that is kept starts for the disk as it is written. One that is only read once need never get there.
enum class BlobUse { kept, passing };

// Packs the contents of files into a blob, in order, each from the start of a block. A chunk of zeros
// becomes a hole.
class BlobWriter {
 public:
  // Writes to `fd`, and appends each chunk's place to `chunks`.
  BlobWriter(int fd, std::vector<erofs::Chunk>& chunks, BlobUse use);

  void keep_zeros(bool keeps) { keeps_zeros_ = keeps; }  // Of the files from here on.
  void write(std::string_view data);
  void end_file();
  std::optional<Blob> finish();  // Null if there was no data.

 private:
  void end_chunk();
  void flush();
  void store(uint64_t at);

  int fd_;
  std::vector<erofs::Chunk>& chunks_;
  BlobUse use_;
  bool keeps_zeros_ = false;
  std::string buffer_;
  size_t chunk_at_ = 0;  // In buffer_.
  uint64_t flushed_ = 0;

  // A second thread hashes and writes one buffer while the caller fills the next.
  Sha256 hash_;
  std::string stored_;
  std::future<void> storing_;  // Last, because destroying it waits for that thread.
};

}  // namespace dsec::image
