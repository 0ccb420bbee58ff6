#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Sandboxes have IPv4 alone. Numbers are in the host's byte order.
namespace dsec::net {

using Address = uint32_t;

constexpr Address address_of(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return a << 24 | b << 16 | c << 8 | d;
}

struct Range {
  Address first = 0;
  unsigned prefix = 0;

  constexpr Address mask() const { return prefix == 0 ? 0 : ~Address{0} << (32 - prefix); }
  constexpr uint64_t size() const { return uint64_t{1} << (32 - prefix); }
  constexpr bool contains(Address address) const { return (address & mask()) == first; }
  constexpr bool contains(const Range& inner) const {
    return inner.prefix >= prefix && contains(inner.first);
  }
  bool operator==(const Range&) const = default;
};

struct Endpoint {
  Address address = 0;
  uint16_t port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

enum class Protocol : uint8_t { any = 0, other = IPPROTO_RAW, tcp = IPPROTO_TCP, udp = IPPROTO_UDP };

std::optional<Address> parse_address(std::string_view text);
Range parse_range(std::string_view text);  // An address or a CIDR. Throws Code::invalid_argument.

std::string dotted(Address address);
std::string to_string(const Range& range);
std::string_view name_of(Protocol protocol);

sockaddr_in to_sockaddr(const Endpoint& endpoint);
Endpoint to_endpoint(const sockaddr_in& address);

}  // namespace dsec::net
