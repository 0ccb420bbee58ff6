#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/fd.h"

namespace dsec::trunk {

using Hardware = std::array<uint8_t, 6>;

// Both ends of the tap have this one, so neither asks for the other's.
inline constexpr Hardware kTapHardware{0x02, 0xd5, 0, 0, 0, 1};
inline constexpr int kTapMtu = 65520;  // As on a container's link.

// A network device of the caller's namespace. Addresses are IPv4, in the host's byte order.
class Interface {
 public:
  explicit Interface(std::string name);

  uint32_t address() const;  // 0 if it has none, or is not there.
  Hardware hardware() const;

  void set_address(uint32_t address) const;  // That alone. Its routes go with the old one.
  void set_hardware(const Hardware& hardware) const;
  void raise() const;  // With the tap's MTU, and no ARP.
  void raise_as_ethernet() const;

  // A route to the neighbour, which by default has this device's own hardware address.
  void add_neighbour(uint32_t address) const { add_neighbour(address, hardware()); }
  void add_neighbour(uint32_t address, const Hardware& hardware) const;
  void add_default_route(uint32_t neighbour) const;

 private:
  void add_route(uint32_t destination, uint32_t mask, uint32_t gateway) const;

  std::string name_;
  Fd socket_;
};

}  // namespace dsec::trunk
