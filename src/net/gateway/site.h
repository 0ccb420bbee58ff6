#pragma once

#include <optional>

#include "base/fd.h"
#include "net/gateway/filter.h"
#include "net/gateway/wiring.h"

namespace dsec::net {

// The gateway's own network namespace, where all links end. It has no way out: traffic leaves only through
// sockets that the gateway makes on the host. So the host gets no link, route or firewall rule.
class Site {
 public:
  explicit Site(const Filter& filter);

  // All are non-blocking.
  int connections() const { return connections_.get(); }  // Listens.
  int datagrams() const { return datagrams_.get(); }  // These come with the address that they were sent to.
  int queries() const { return queries_.get(); }
  Fd make_socket(int type) const;  // From the gateway's address, to reach a sandbox.

  // A whole IPv4 packet, from any address. It may be lost, as any packet may.
  void send(std::string_view packet) const;

  void wire(uint32_t index, Address address, int sandbox_namespace) const;  // Blocks. Safe across threads.

 private:
  const Filter& filter_;
  Fd host_;
  Fd own_;
  Fd connections_;
  Fd datagrams_;
  Fd queries_;
  Fd raw_;
};

// Non-blocking, in the caller's namespace.
Fd make_socket(int type, int protocol = 0);
void set_option(int socket, int level, int name, int value);

}  // namespace dsec::net
