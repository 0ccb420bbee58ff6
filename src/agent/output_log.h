#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace dsec::agent {

inline constexpr uint64_t kKeptOutputBytes = 16 * kMiB;

// How far a process may be ahead of a reader. The rest of what is kept covers the bytes that were on
// their way when a connection broke.
inline constexpr uint64_t kMaxLeadBytes = 4 * kMiB;

// A sparse file, dealt out in slots of kKeptOutputBytes. The agent is outside the sandbox's memory
// limit, so output of any size goes here, where the kernel can reclaim it.
class Spool {
 public:
  explicit Spool(int file) : file_(file) {}
  int file() const { return file_; }

  uint64_t take_slot();  // Returns where it begins.
  void return_slot(uint64_t slot);

 private:
  int file_;
  uint64_t slots_ = 0;
  std::vector<uint64_t> free_;
};

// The last bytes of one stream, by their offset from its start. The newest are in memory, and the rest
// in a ring in the spool. While the disk is full, only what a reader still needs is kept.
class OutputLog {
 public:
  explicit OutputLog(Spool& spool) : spool_(spool) {}
  OutputLog(const OutputLog&) = delete;
  OutputLog& operator=(const OutputLog&) = delete;
  ~OutputLog();

  uint64_t begin() const { return begin_; }
  uint64_t end() const { return tail_begin_ + tail_.size(); }

  // Whether more may be appended, given that a reader needs all from `needed` on.
  bool make_room(uint64_t needed, uint64_t max_lead = kMaxLeadBytes);
  void append(std::string_view bytes) { tail_ += bytes; }

  // Some bytes from `offset` on, at most `most`. It lies from begin() to end().
  std::string read(uint64_t offset, size_t most) const;

  // No more will come, so it gives up the memory that it can.
  void settle(uint64_t needed);

 private:
  bool spill();

  Spool& spool_;
  std::optional<uint64_t> slot_;
  uint64_t begin_ = 0;
  uint64_t tail_begin_ = 0;
  std::string tail_;
};

}  // namespace dsec::agent
