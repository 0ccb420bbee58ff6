#pragma once

#include <array>

#include "net/address.h"

namespace dsec::net {

// These three exist only between sandboxes and the gateway. RFC 2544 keeps them off the internet.
inline constexpr Range kNameAddresses{address_of(198, 18, 0, 0), 16};
inline constexpr Address kGatewayAddress = address_of(198, 18, 0, 1);  // Every sandbox's resolv.conf has it.
inline constexpr Range kSandboxAddresses{address_of(198, 19, 0, 0), 16};

struct ClosedRange {
  Range range;
  std::string_view what;
};

// No rule opens these.
inline constexpr auto kClosedRanges = std::to_array<ClosedRange>({
    {{address_of(0, 0, 0, 0), 8}, "the host"},
    {{address_of(127, 0, 0, 0), 8}, "the host"},
    {{address_of(169, 254, 0, 0), 16}, "link-local"},
    {{address_of(100, 100, 100, 200), 32}, "a cloud's metadata service"},  // Alibaba.
    {{address_of(168, 63, 129, 16), 32}, "a cloud's metadata service"},    // Azure.
    {{address_of(192, 0, 0, 0), 24}, "reserved"},                          // Oracle's metadata is in it.
    {{address_of(224, 0, 0, 0), 3}, "multicast or reserved"},
    {kNameAddresses, "dsec's own"},
    {kSandboxAddresses, "another sandbox's"},
});

// Only a rule that lies within one of these opens a part of it.
inline constexpr auto kPrivateRanges = std::to_array<Range>({{address_of(10, 0, 0, 0), 8},
                                                             {address_of(100, 64, 0, 0), 10},
                                                             {address_of(172, 16, 0, 0), 12},
                                                             {address_of(192, 168, 0, 0), 16}});

}  // namespace dsec::net
