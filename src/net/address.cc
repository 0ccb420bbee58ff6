#include "net/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec::net {

std::optional<Address> parse_address(std::string_view text) {
  in_addr parsed{};
  if (text.find('\0') != std::string_view::npos ||
      ::inet_pton(AF_INET, std::string(text).c_str(), &parsed) != 1)
    return std::nullopt;
  return ntohl(parsed.s_addr);
}

Range parse_range(std::string_view text) {
  const size_t slash = text.find('/');
  const auto address = parse_address(text.substr(0, slash));
  const auto prefix = slash == std::string_view::npos ? 32 : parse_number<unsigned>(text.substr(slash + 1));
  if (!address || !prefix || *prefix > 32)
    throw Error(Code::invalid_argument, quote(text) + " is no IPv4 address or CIDR, such as 10.1.0.0/16");
  const Range range{*address, *prefix};
  if (range.contains(*address)) return range;
  throw Error(Code::invalid_argument,
              fmt::format("{} has bits set past its prefix; write {} for the range, or {} for one host", text,
                          to_string({*address & range.mask(), *prefix}), dotted(*address)));
}

std::string dotted(Address address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255, address & 255);
}

std::string to_string(const Range& range) { return fmt::format("{}/{}", dotted(range.first), range.prefix); }

std::string_view name_of(Protocol protocol) {
  return protocol == Protocol::tcp ? "tcp" : protocol == Protocol::udp ? "udp" : "other";
}

sockaddr_in to_sockaddr(const Endpoint& endpoint) {
  return {.sin_family = AF_INET, .sin_port = htons(endpoint.port), .sin_addr = {htonl(endpoint.address)}};
}

Endpoint to_endpoint(const sockaddr_in& address) {
  return {ntohl(address.sin_addr.s_addr), ntohs(address.sin_port)};
}

}  // namespace dsec::net
