// The headers of a packet out of a sandbox, and the gateway's answers to it.

#include "net/gateway/packets.h"

#include "target.h"

namespace dsec::fuzz {
namespace {

using namespace net;

constexpr size_t kIpHeader = 20;

// RFC 1071.
bool sums_up(const std::string& bytes) {
  uint32_t sum = 0;
  for (size_t at = 0; at < bytes.size(); at += 2)
    sum += static_cast<uint8_t>(bytes[at]) * 256 + static_cast<uint8_t>(bytes.c_str()[at + 1]);
  return sum % UINT16_MAX == 0;
}

bool is_sound_segment(const std::string& packet) {
  const std::string lengths{0, IPPROTO_TCP, 0, static_cast<char>(packet.size() - kIpHeader)};
  return sums_up(packet.substr(12, 8) + lengths + packet.substr(kIpHeader));
}

}  // namespace

bool examine(std::string_view input) {
  const std::optional<Ends> ends = ends_of(input);
  if (!ends) return false;
  if (const std::string refusal = unreachable_for(input, Unreachable::forbidden); !refusal.empty()) {
    REQUIRE(ends_of(refusal).value().destination.address == ends->source.address);
    REQUIRE(sums_up(refusal.substr(kIpHeader)));
    REQUIRE(unreachable_for(refusal, Unreachable::host).empty());  // Or two would answer each other for ever.
  }
  if (ends->protocol != Protocol::tcp) return true;
  const std::string repeat = repeat_of(input);
  REQUIRE(ends_of(repeat) == ends && sequence_of(repeat) == sequence_of(input) && is_sound_segment(repeat));
  const std::string reset = reset_for(input);
  REQUIRE(ends_of(reset) == Ends{ends->destination, ends->source, Protocol::tcp} && is_sound_segment(reset));
  return true;
}

std::vector<std::string> seeds() {
  const std::string udp =
      datagram({address_of(198, 19, 0, 2), 5000}, {address_of(192, 0, 2, 1), 53}, "a query");
  return {udp, reset_for(udp), unreachable_for(udp, Unreachable::port)};
}

}  // namespace dsec::fuzz
