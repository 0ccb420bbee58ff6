#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/ledger.h"

namespace dsec::cache {

// What a sandbox reads through a cache process, and how that has gone. Every call is quick. A span counts
// only from the sandbox's start.
class Reliance {
 public:
  // Of a sandbox that starts now.
  Reliance(const Ledger& ledger, uint64_t generation, std::vector<PackKey> packs);

  // Throws Code::unreadable_data unless to_text() made the text.
  Reliance(const Ledger& ledger, const std::string& text);
  std::string to_text() const;

  // The process has died, and the sandbox can't read those layers any more.
  bool is_broken() const { return !ledger_.is_alive(generation_); }

  // Why a read of its layers failed in that time, if one did.
  std::optional<Error> failure_in(Span span) const;

  // An error if reads of its layers stood waiting for the store for a real share of that time.
  std::optional<Error> stall_in(Span span) const;

 private:
  const Ledger& ledger_;
  uint64_t generation_ = 0;
  Clock::time_point since_;
  std::vector<PackKey> packs_;  // Sorted.
};

}  // namespace dsec::cache
