#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "base/fd.h"

namespace dsec::cache {

// It counts from the host's boot, so all processes read the same time from it.
using Clock = std::chrono::steady_clock;

struct Span {
  Clock::time_point from;
  Clock::time_point to;
};

// Enough of a pack's id to tell it from a node's other packs.
using PackKey = uint64_t;
PackKey key_of(const std::string& pack_id);

// Bytes are those before compression. All but the first two count from the host's boot.
struct Counters {
  std::atomic<uint64_t> stored_bytes;
  std::atomic<uint64_t> limit_bytes;
  std::atomic<uint64_t> on_demand_bytes;
  std::atomic<uint64_t> read_ahead_bytes;
  std::atomic<uint64_t> prefetched_bytes;
  std::atomic<uint64_t> evicted_bytes;
  std::atomic<uint64_t> unstored_bytes;
  std::atomic<uint64_t> damaged_chunks;
  std::atomic<uint64_t> fetches;
  std::atomic<uint64_t> failures;
};

// What a node and its cache processes share: counters, which of the processes live, and when reads failed
// or stalled. It is a mapped file of a fixed size, so it outlives them all, takes writes on a full disk, and
// is read with no system call. Safe across threads and processes, and takes no lock.
class Ledger {
 public:
  // For the node, before it opens one. Begins a new ledger unless there is one from this boot.
  static void prepare(const std::string& data_dir);
  static bool exists(const std::string& data_dir);

  explicit Ledger(const std::string& data_dir);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  Counters& counters() const;

  // Lasts until the calling process ends.
  void announce(uint64_t generation);
  bool is_alive(uint64_t generation) const;

  void note_failure(PackKey pack, const Error& error);
  void note_stall(PackKey pack, Span span);

  // The packs are sorted.
  std::optional<Error> failure_in(std::span<const PackKey> packs, Span span) const;
  Clock::duration stalled_in(std::span<const PackKey> packs, Span span) const;

 private:
  struct Contents;

  Fd file_;
  Contents* contents_;
};

}  // namespace dsec::cache
