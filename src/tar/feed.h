#pragma once

#include <archive.h>

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "tar/tar.h"

namespace dsec::tar {

// How a tar must end: with a whole end marker and only zeros after it, or as read_layer() says.
enum class Ending { marked, loose };

// Hands an uncompressed tar to libarchive, and keeps what libarchive doesn't tell: the bytes of a
// member's headers, and how the archive ended. Positions count from the start of the tar.
class Feed {
 public:
  // `input` fills whole buffers, as decompress() does.
  explicit Feed(Input input);

  // An archive_read_callback, whose `self` is the Feed.
  static la_ssize_t supply(archive* handle, void* self, const void** data) noexcept;

  // Throws what the input threw inside supply(), if anything.
  void rethrow() const;

  void start_recording(uint64_t position);
  std::string_view stop_recording(uint64_t position);  // Valid until the next start.

  // Reads to the end of the input, and checks that the recording began at an end marker, with only
  // padding after it. libarchive takes a cut between two members for the end, and drops what follows a zero
  // block.
  void expect_end(Ending ending);

  uint64_t bytes_read() const { return start_ + chunk_.size(); }
  bool has_ended() const { return chunk_.size() < buffer_.size(); }

 private:
  void advance();
  void record_up_to(uint64_t position);

  Input input_;
  std::vector<char> buffer_;
  std::string_view chunk_;
  uint64_t start_ = 0;  // Of chunk_.
  bool recording_ = true;
  uint64_t recorded_from_ = 0;
  std::string recorded_;
  std::exception_ptr failure_;
};

}  // namespace dsec::tar
