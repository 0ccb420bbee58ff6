#include "vm/dhcp.h"

#include <map>

#include "vm/link.h"

namespace dsec::vm {
namespace {

constexpr size_t kClientsAddressAt = 12;
constexpr size_t kOfferedAddressAt = 16;
constexpr size_t kOptionsAt = 240;
constexpr size_t kLeastReplyBytes = 300;  // BOOTP's, which some clients still demand.
constexpr std::string_view kCookie = "\x63\x82\x53\x63";

enum Option : uint8_t {
  kPadding = 0,
  kMask = 1,
  kRouter = 3,
  kNameServer = 6,
  kWantedAddress = 50,
  kLeaseSeconds = 51,
  kMessageType = 53,
  kServer = 54,
  kVendor = 60,
  kEnd = 255,
};
enum MessageType : char { kDiscover = 1, kOffer = 2, kRequest = 3, kAck = 5, kNak = 6 };

std::string big_endian(uint32_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16), static_cast<char>(number >> 8),
          static_cast<char>(number)};
}

std::map<uint8_t, std::string_view> options_in(std::string_view bytes) {
  std::map<uint8_t, std::string_view> options;
  while (bytes.size() >= 2 && static_cast<uint8_t>(bytes[0]) != kEnd) {
    const size_t size = bytes[0] == kPadding ? 1 : 2 + static_cast<uint8_t>(bytes[1]);
    if (size > bytes.size()) break;
    if (size > 1) options[bytes[0]] = bytes.substr(2, size - 2);
    bytes.remove_prefix(size);
  }
  return options;
}

}  // namespace

std::optional<std::string> answer_dhcp(std::string_view request, uint32_t name_server) {
  if (request.size() < kOptionsAt || request[0] != 1 || request.substr(kOptionsAt - 4, 4) != kCookie)
    return std::nullopt;
  auto options = options_in(request.substr(kOptionsAt));
  const char type = options[kMessageType].empty() ? '\0' : options[kMessageType][0];
  if ((type != kDiscover && type != kRequest) || options[kVendor].starts_with("PXEClient") ||
      options[kVendor].starts_with("HTTPClient"))
    return std::nullopt;
  const std::string_view wanted =
      options.contains(kWantedAddress) ? options[kWantedAddress] : request.substr(kClientsAddressAt, 4);
  const bool is_refused = type == kRequest && wanted != big_endian(kGuestsAddress);

  std::string reply(request.substr(0, kOptionsAt));
  reply[0] = 2;
  const auto add = [&](Option option, const std::string& value) {
    reply += std::string{static_cast<char>(option), static_cast<char>(value.size())} + value;
  };
  add(kMessageType, {is_refused ? kNak : type == kDiscover ? kOffer : kAck});
  add(kServer, big_endian(kRoutersAddress));
  if (!is_refused) {
    reply.replace(kOfferedAddressAt, 4, big_endian(kGuestsAddress));
    add(kLeaseSeconds, big_endian(UINT32_MAX));
    add(kMask, big_endian(0xffffff00));
    add(kRouter, big_endian(kRoutersAddress));
    add(kNameServer, big_endian(name_server));
  }
  reply += static_cast<char>(kEnd);
  reply.resize(std::max(reply.size(), kLeastReplyBytes));
  return reply;
}

}  // namespace dsec::vm
