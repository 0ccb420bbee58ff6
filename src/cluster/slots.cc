#include "cluster/slots.h"

#include <fmt/format.h>

#include "base/text.h"
#include "digest/sha256.h"

namespace dsec::cluster {
namespace {

constexpr size_t kDigestDigits = 16;

// The finalizer of SplitMix64.
uint64_t mixed(uint64_t number) {
  number = (number ^ (number >> 30)) * 0xbf58476d1ce4e5b9;
  number = (number ^ (number >> 27)) * 0x94d049bb133111eb;
  return number ^ (number >> 31);
}

}  // namespace

// FNV-1a, whose low bits are weak without more mixing.
uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return mixed(hash);
}

size_t slot_of(std::string_view digest) {
  return parse_number<size_t>(digest.substr(0, kSlotDigits), 16).value_or(0);
}

std::string digits_of_slot(size_t slot) { return fmt::format("{:0{}x}", slot, kSlotDigits); }

std::string digest_of_job(const std::string& project, const std::string& job) {
  return sha256_hex(fmt::format("job{0}{1}{0}{2}", '\0', project, job)).substr(0, kDigestDigits);
}

bool HomeTable::update(const std::map<std::string, Member, std::less<>>& members) {
  std::vector<std::string> nodes;
  std::vector<uint64_t> hashes;
  for (const auto& [id, member] : members) {
    if (!member.is_present() || member.is_in_burst_pool()) continue;
    nodes.push_back(id);
    hashes.push_back(stable_hash(id));
  }
  if (nodes == nodes_) return false;
  nodes_ = std::move(nodes);
  for (size_t slot = 0; slot < kSlots; ++slot) {
    const auto best =
        std::ranges::max_element(hashes, {}, [slot](uint64_t hash) { return mixed(hash + slot); });
    homes_[slot] = best - hashes.begin();
  }
  return true;
}

}  // namespace dsec::cluster
