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

BlobWriter::BlobWriter(int fd, std::vector<erofs::Chunk>& chunks, BlobUse use)
    : fd_(fd), chunks_(chunks), use_(use) {}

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
  storing_.get();
  if (flushed_ == 0) return std::nullopt;
  return Blob{to_hex(hash_.finish()), static_cast<uint32_t>(flushed_ / kBlock)};
}

void BlobWriter::end_chunk() {
  if (!keeps_zeros_ && tree::all_zeros(std::string_view(buffer_).substr(chunk_at_))) {
    chunks_.emplace_back();
    buffer_.resize(chunk_at_);
    return;
  }
  chunks_.push_back({.device = 1, .block = static_cast<uint32_t>((flushed_ + chunk_at_) / kBlock)});
  chunk_at_ = erofs::round_up(buffer_.size(), kBlock);
  buffer_.resize(chunk_at_);
  if (buffer_.size() >= 2 * kMiB) flush();
}

void BlobWriter::flush() {
  if (storing_.valid()) storing_.get();
  std::swap(buffer_, stored_);
  storing_ = std::async([this, at = flushed_] { store(at); });
  flushed_ += stored_.size();
  buffer_.clear();
  chunk_at_ = 0;
}

void BlobWriter::store(uint64_t at) {
  hash_.add(stored_);
  try {
    write_all(fd_, stored_);
  } catch (const Error& error) {
    throw error.within("store a layer");
  }
  // Only a hint, which lets the disk work meanwhile. The final fsync reports failures.
  if (use_ == BlobUse::kept) ::sync_file_range(fd_, at, stored_.size(), SYNC_FILE_RANGE_WRITE);
}

}  // namespace dsec::image
