#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec::vm {

// The reply to a DHCP message, by RFC 2131. There is one client, and its address is its own for ever.
// Firmware that wants to boot from the network gets none.
std::optional<std::string> answer_dhcp(std::string_view request, uint32_t name_server);

}  // namespace dsec::vm
