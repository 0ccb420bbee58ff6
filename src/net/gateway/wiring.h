#pragma once

#include "net/gateway/netlink.h"

// Links, routes and hooks. All but is_ordinary_neighbour() may wait for the kernel's one lock on links.
namespace dsec::net {

// Makes the gateway's namespace take every address for its own.
void wire_gateway(const Netlink& gateway, int loopback_program);

struct Wire {
  uint32_t index = 0;  // Of its end in the gateway, and never used before.
  Address address = 0;
  int program = -1;
  int sandbox_namespace = -1;
};

// Gives the sandbox an eth0 and a default route. The link goes when either namespace does.
void wire_sandbox(const Netlink& gateway, const Netlink& sandbox, const Wire& wire);

// False for an address of the host itself, or a broadcast one. True if there is no route, as nothing gets
// there.
bool is_ordinary_neighbour(const Netlink& host, Address address);

}  // namespace dsec::net
