#pragma once

#include <bitset>
#include <vector>

#include "cluster/roster.h"

// Each key and job has a digest, whose first digits are its slot. Each slot has a home among the nodes of the
// main pool, by rendezvous hash, so a node that comes or goes moves only its own share of them.
namespace dsec::cluster {

inline constexpr size_t kSlotDigits = 3;
inline constexpr size_t kSlots = 1 << (4 * kSlotDigits);
using Slots = std::bitset<kSlots>;

uint64_t stable_hash(std::string_view text);  // The same in every release.

size_t slot_of(std::string_view digest);
std::string digits_of_slot(size_t slot);
std::string digest_of_job(const std::string& project, const std::string& job);

// The ids of the homes, slot by slot. Empty while no node could be one.
class HomeTable {
 public:
  // True if any home has changed.
  bool update(const std::map<std::string, Member, std::less<>>& members);

  std::string_view home_of(size_t slot) const {
    return nodes_.empty() ? std::string_view() : nodes_[homes_[slot]];
  }

 private:
  std::vector<std::string> nodes_;
  std::array<uint32_t, kSlots> homes_{};
};

}  // namespace dsec::cluster
