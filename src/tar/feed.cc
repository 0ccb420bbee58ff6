#include "tar/feed.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "tar/pax.h"
#include "tree/holes.h"

namespace dsec::tar {
namespace {

constexpr uint64_t kMarker = 2 * kBlock;
constexpr uint64_t kMostHeaderBytes = 16 * kMiB;
constexpr uint64_t kMostPaddingBytes = 64 * kMiB;

}  // namespace

// Headers are whole blocks, and so are chunks. So libarchive never holds back the start of a header
// from a chunk that is gone.
Feed::Feed(Input input) : input_(std::move(input)), buffer_(512 * kBlock) {}

la_ssize_t Feed::supply(archive* /*handle*/, void* self, const void** data) noexcept {
  Feed& feed = *static_cast<Feed*>(self);
  try {
    feed.advance();
  } catch (...) {
    feed.failure_ = std::current_exception();
    return -1;
  }
  *data = feed.chunk_.data();
  return static_cast<la_ssize_t>(feed.chunk_.size());
}

void Feed::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Feed::start_recording(uint64_t position) {
  recording_ = true;
  recorded_from_ = position;
  recorded_.clear();
}

std::string_view Feed::stop_recording(uint64_t position) {
  record_up_to(position);
  recording_ = false;
  return std::string_view(recorded_).substr(0, position - recorded_from_);
}

void Feed::expect_end(Ending ending) {
  // Global pax headers may come between the last member and the marker.
  const std::string_view rest = stop_recording(bytes_read());
  const std::string_view marker = rest.substr(size_of_prefix_headers(rest));
  const uint64_t marker_at = bytes_read() - marker.size();
  for (std::string_view piece = marker;; piece = chunk_) {
    const uint64_t seen = bytes_read() - piece.size() - marker_at;
    if (ending == Ending::loose) piece = piece.substr(0, kMarker - std::min(kMarker, seen));
    if (!tree::all_zeros(piece)) {
      throw Error(Code::invalid_archive,
                  "the archive is damaged: data follows its end marker at byte " + std::to_string(marker_at));
    }
    if (bytes_read() - marker_at > kMostPaddingBytes) {
      throw Error(Code::limit_exceeded, "over 64 MiB of padding follows the archive's end marker");
    }
    if (has_ended()) break;
    advance();
  }
  if (ending == Ending::marked && bytes_read() - marker_at < kMarker) {
    throw Error(Code::invalid_archive, "the archive is truncated: it has no end marker");
  }
}

void Feed::advance() {
  if (recording_) record_up_to(bytes_read());
  start_ = bytes_read();
  chunk_ = {};
  chunk_ = {buffer_.data(), input_(buffer_)};
}

void Feed::record_up_to(uint64_t position) {
  const uint64_t from = recorded_from_ + recorded_.size();
  if (position > from) recorded_.append(chunk_.substr(from - start_, position - from));
  if (recorded_.size() > kMostHeaderBytes) {
    throw Error(Code::limit_exceeded,
                "the member at byte " + std::to_string(recorded_from_) + " has over 16 MiB of headers");
  }
}

}  // namespace dsec::tar
