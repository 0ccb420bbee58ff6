// A full VM's DHCP message.

#include "vm/dhcp.h"

#include "target.h"

namespace dsec::fuzz {

bool examine(std::string_view input) {
  constexpr size_t kIdAt = 4;
  constexpr size_t kMostBytes = 548;  // That every client takes, by RFC 2131.
  const std::optional<std::string> reply = vm::answer_dhcp(input, 1);
  if (!reply) return false;
  REQUIRE(reply->size() <= kMostBytes && reply->substr(kIdAt, 4) == input.substr(kIdAt, 4));
  REQUIRE(!vm::answer_dhcp(*reply, 1));
  return true;
}

std::vector<std::string> seeds() {
  const std::string head = "\1" + std::string(235, '\0') + "\x63\x82\x53\x63";
  return {head + "\x35\1\1\x3c\3abc\xff", head + "\x35\1\3\x32\4\x0a\1\2\x0f"};
}

}  // namespace dsec::fuzz
