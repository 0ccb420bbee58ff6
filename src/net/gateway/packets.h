#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "net/address.h"

// The few IPv4 packets that the gateway reads and writes itself. The kernel fills in the IP checksum.
namespace dsec::net {

// As the sandbox sees them.
struct Ends {
  Endpoint source;
  Endpoint destination;
  Protocol protocol = Protocol::other;

  auto operator<=>(const Ends&) const = default;
};

// `headers` is the start of a packet with no IP options. Null if that is cut short.
std::optional<Ends> ends_of(std::string_view headers);

// These three take the headers of a SYN that ends_of() has accepted.
uint32_t sequence_of(std::string_view syn);
std::string repeat_of(std::string_view syn);  // Without any data.
std::string reset_for(std::string_view syn);

enum class Unreachable : uint8_t { host = 1, port = 3, forbidden = 13 };  // ICMP's codes.

// Empty if the packet is itself such a message.
std::string unreachable_for(std::string_view headers, Unreachable why);

std::string datagram(const Endpoint& source, const Endpoint& destination, std::string_view payload);

}  // namespace dsec::net
