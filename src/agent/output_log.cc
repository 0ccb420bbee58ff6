#include "agent/output_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace dsec::agent {
namespace {

constexpr size_t kMaxTailBytes = 16 * kKiB;
constexpr size_t kMaxSettledBytes = kKiB;  // Less than the page that it would take in the spool.

uint64_t room_before_wrap(uint64_t offset) { return kKeptOutputBytes - offset % kKeptOutputBytes; }
off_t place_of(uint64_t slot, uint64_t offset) {
  return static_cast<off_t>(slot + offset % kKeptOutputBytes);
}

}  // namespace

uint64_t Spool::take_slot() {
  if (free_.empty()) return slots_++ * kKeptOutputBytes;
  const uint64_t slot = free_.back();
  free_.pop_back();
  return slot;
}

void Spool::return_slot(uint64_t slot) {
  // If this fails, the next user of the slot writes over the same blocks.
  ::fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(slot), kKeptOutputBytes);
  free_.push_back(slot);
}

OutputLog::~OutputLog() {
  if (slot_) spool_.return_slot(*slot_);
}

bool OutputLog::spill() {
  if (!slot_) slot_ = spool_.take_slot();
  while (!tail_.empty()) {
    const size_t size = std::min(tail_.size(), room_before_wrap(tail_begin_));
    const ssize_t count = ::pwrite(spool_.file(), tail_.data(), size, place_of(*slot_, tail_begin_));
    if (count <= 0) return false;
    tail_.erase(0, count);
    tail_begin_ += count;
    if (tail_begin_ - begin_ > kKeptOutputBytes) begin_ = tail_begin_ - kKeptOutputBytes;
  }
  tail_.shrink_to_fit();
  return true;
}

bool OutputLog::make_room(uint64_t needed, uint64_t max_lead) {
  if (end() - needed >= max_lead) return false;
  if (tail_.size() < kMaxTailBytes || spill()) return true;
  // What is kept has no gap, so the ring's part goes with the first byte that is dropped.
  if (needed <= tail_begin_) return false;
  tail_.erase(0, needed - tail_begin_);
  begin_ = tail_begin_ = needed;
  return tail_.size() < kMaxTailBytes;
}

std::string OutputLog::read(uint64_t offset, size_t most) const {
  if (offset >= tail_begin_) return tail_.substr(offset - tail_begin_, most);
  std::string bytes(std::min({most, tail_begin_ - offset, room_before_wrap(offset)}), '\0');
  const ssize_t count = ::pread(spool_.file(), bytes.data(), bytes.size(), place_of(slot_.value(), offset));
  if (count <= 0) throw system_error("read the kept output", count < 0 ? errno : EIO);
  bytes.resize(count);
  return bytes;
}

void OutputLog::settle(uint64_t needed) {
  if (tail_.size() > kMaxSettledBytes && end() - needed <= kKeptOutputBytes) spill();
}

}  // namespace dsec::agent
