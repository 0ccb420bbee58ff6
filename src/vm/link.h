#pragma once

#include "base/fd.h"

namespace dsec::vm {

// The keeper's network namespace, which the gateway links as it would a container's. The keeper then hands
// its address on, and routes between that link and the guest's tap. So the rules are kept outside the guest's
// reach.
class Link {
 public:
  Link();

  int name_space() const { return namespace_.get(); }
  Fd open_tap() const;  // For one run of QEMU.

  void follow(uint32_t gateway);  // Does nothing unless the link is new.
  uint32_t address() const { return address_; }

 private:
  Fd namespace_;
  uint32_t address_ = 0;
};

// Two ends of a TCP connection over loopback. The first doesn't block.
std::pair<Fd, Fd> make_tcp_pair();

}  // namespace dsec::vm
