#include "image/blob_writer.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "tree/holes.h"

namespace dsec::image {

using erofs::kBlock;
using erofs::kChunk;

BlobWriter::BlobWriter(int fd, std::vector<erofs::Chunk>& chunks) : fd_(fd), chunks_(chunks) {}

void BlobWriter::write(std::string_view data) {
  while (!data.empty()) {
    const std::string_view piece = data.substr(0, chunk_at_ + kChunk - buffer_.size());
    buffer_ += piece;
    data.remove_prefix(piece.size());
    if (buffer_.size() == chunk_at_ + kChunk) end_chunk();
  }
}

void BlobWriter::end_file() {
  if (buffer_.size() > chunk_at_) end_chunk();
}

std::optional<Blob> BlobWriter::finish() {
  flush();
  if (flushed_ == 0) return std::nullopt;
  return Blob{to_hex(hash_.finish()), static_cast<uint32_t>(flushed_ / kBlock)};
}

void BlobWriter::end_chunk() {
  if (tree::all_zeros(std::string_view(buffer_).substr(chunk_at_))) {
    chunks_.emplace_back();
    buffer_.resize(chunk_at_);
    return;
  }
  chunks_.push_back({.device = 1, .block = static_cast<uint32_t>((flushed_ + chunk_at_) / kBlock)});
  chunk_at_ = erofs::round_up(buffer_.size(), kBlock);
  buffer_.resize(chunk_at_);
  if (buffer_.size() >= 512 * kKiB) flush();
}

void BlobWriter::flush() {
  hash_.add(buffer_);
  try {
    write_all(fd_, buffer_);
  } catch (const Error& error) {
    throw error.within("store a layer");
  }
  flushed_ += buffer_.size();
  buffer_.clear();
  chunk_at_ = 0;
  if (flushed_ - sent_to_disk_ >= 8 * kMiB) {
    // Only a hint, which lets the disk work while we decompress. The final fsync reports failures.
    ::sync_file_range(fd_, sent_to_disk_, flushed_ - sent_to_disk_, SYNC_FILE_RANGE_WRITE);
    sent_to_disk_ = flushed_;
  }
}

}  // namespace dsec::image
