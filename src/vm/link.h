#pragma once

#include "base/fd.h"
#include "trunk/interface.h"

namespace dsec::vm {

// A full VM's, which are those that QEMU's own network would give it.
inline constexpr uint32_t kGuestsAddress = 0x0a00020f;   // 10.0.2.15
inline constexpr uint32_t kRoutersAddress = 0x0a000202;  // 10.0.2.2
inline constexpr trunk::Hardware kGuestsHardware{0x52, 0x54, 0, 0x12, 0x34, 0x56};

// The keeper's network namespace, which the gateway links as it would a container's. The keeper then hands
// its address on, and routes between that link and the guest's tap. So the rules are kept outside the guest's
// reach. A full VM can't be told of a new address, so there the keeper translates between that and a fixed
// one.
class Link {
 public:
  explicit Link(bool translates);

  int lend_namespace();  // For the gateway to link.
  Fd open_tap() const;   // For one run of QEMU.
  Fd listen_for_dhcp() const;

  void follow(uint32_t gateway);  // Does nothing unless the link is new.
  uint32_t address() const { return address_; }

 private:
  Fd namespace_;
  bool translates_;
  bool has_rules_ = false;
  uint32_t address_ = 0;
};

// Two ends of a TCP connection over loopback. The first doesn't block.
std::pair<Fd, Fd> make_tcp_pair();

}  // namespace dsec::vm
