#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cache/read_ahead.h"
#include "store/pack.h"

namespace dsec::cache {

// The chunks of a pack that one node's first sandboxes read, in the order of their first reads.
struct Recording {
  std::string author;
  bool is_cut = false;  // They read more than a recording may hold.
  std::vector<uint64_t> chunks;

  bool operator==(const Recording&) const = default;
};

// The first few recordings of a pack, as the store keeps them. It is only a hint.
class Trace {
 public:
  static constexpr uint64_t kMostBytes = 256 << 10;

  static std::string key_of(const store::Pack& pack) { return "traces/" + pack.id; }

  // The most that is recorded or prefetched of a pack.
  static uint64_t most_chunks(const store::Pack& pack);

  // Leaves out what makes no sense. One of another version gives nothing, and takes nothing.
  Trace(store::Pack pack, std::string_view text);
  std::string to_text() const;

  // Replaces the same author's. False if the trace has enough.
  bool add(Recording recording);

  // What to prefetch, in order, each by one read of the store.
  std::vector<Run> plan(uint64_t most) const;

 private:
  store::Pack pack_;
  bool is_foreign_ = false;
  std::vector<Recording> recordings_;
};

}  // namespace dsec::cache
