#include "net/gateway/name_table.h"

#include "net/ranges.h"

namespace dsec::net {

Address NameTable::address_for(const std::string& name) {
  for (size_t slot = std::hash<std::string>()(name);; ++slot) {
    const Address address = kNameAddresses.first + slot % kNameAddresses.size();
    const uint8_t last_byte = address;  // Some programs shun what could be a network or a broadcast.
    if (address == kGatewayAddress || last_byte == 0 || last_byte == UINT8_MAX) continue;
    const std::string holder = name_at(address);
    if (holder == name) return address;
    if (!holder.empty()) continue;
    if (by_address_.size() == kMaxNames) {
      by_address_.erase(by_last_use_.front().first);
      by_last_use_.pop_front();
    }
    by_address_[address] = by_last_use_.insert(by_last_use_.end(), {address, name});
    return address;
  }
}

std::string NameTable::name_at(Address address) {
  const auto found = by_address_.find(address);
  if (found == by_address_.end()) return {};
  by_last_use_.splice(by_last_use_.end(), by_last_use_, found->second);
  return found->second->second;
}

}  // namespace dsec::net
