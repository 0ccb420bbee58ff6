#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "net/address.h"

namespace dsec::net {

struct Ports {
  uint16_t first = 0;
  uint16_t last = UINT16_MAX;
  Protocol protocol = Protocol::any;

  bool covers(uint16_t port, Protocol used) const {
    return port >= first && port <= last && (protocol == Protocol::any || protocol == used);
  }
  bool operator==(const Ports&) const = default;
};

// What a rule's key names: SUBJECT[:PORT[-PORT]][/tcp|/udp].
struct Target {
  enum class Kind : uint8_t { everything, addresses, domain, word, sandbox };

  Kind kind = Kind::everything;
  std::string subject;  // In lower case.
  Ports ports;

  bool operator==(const Target&) const = default;
};

Target parse_target(std::string_view key);  // Throws Code::invalid_argument.

// In lower case, and with no final dot.
std::string normal_name(std::string_view name);

// Whether a name in that form has only labels of letters, digits, '-' and '_', of the lengths that DNS takes.
bool is_host_name(std::string_view name);

// In a pattern, '*' stands for any run of characters, dots too.
bool name_matches(const std::string& pattern, const std::string& name);

}  // namespace dsec::net
