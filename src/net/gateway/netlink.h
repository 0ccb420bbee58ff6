#pragma once

#include <libmnl/libmnl.h>

#include <array>
#include <cstring>
#include <functional>
#include <string>

#include "base/fd.h"
#include "net/address.h"

namespace dsec::net {

// One request to the routing side of the kernel.
class NetlinkMessage {
 public:
  template <typename Header>
  NetlinkMessage(uint16_t type, uint16_t flags, const Header& header)
      : message_(::mnl_nlmsg_put_header(bytes_.data())) {
    message_->nlmsg_type = type;
    message_->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    put_header(header);
  }
  NetlinkMessage(const NetlinkMessage&) = delete;
  NetlinkMessage& operator=(const NetlinkMessage&) = delete;

  template <typename Header>
  NetlinkMessage& put_header(const Header& header) {
    std::memcpy(::mnl_nlmsg_put_extra_header(message_, sizeof header), &header, sizeof header);
    return *this;
  }

  template <typename Value>
  NetlinkMessage& put(uint16_t type, const Value& value) {
    ::mnl_attr_put(message_, type, sizeof value, &value);
    return *this;
  }
  NetlinkMessage& put_text(uint16_t type, const std::string& text);
  NetlinkMessage& put_address(uint16_t type, Address address) { return put(type, htonl(address)); }
  NetlinkMessage& nest(uint16_t type, const std::function<void(NetlinkMessage&)>& fill);

  const nlmsghdr& get() const { return *message_; }

 private:
  alignas(nlmsghdr) std::array<char, 512> bytes_{};
  nlmsghdr* message_;
};

// It stays with the network namespace that the calling thread was in. For one thread at a time.
class Netlink {
 public:
  Netlink();

  // Returns an errno, or 0. `read` gets the header of each answer.
  int try_ask(const NetlinkMessage& message, const std::function<void(const void*)>& read = nullptr) const;
  void ask(const NetlinkMessage& message, std::string_view what,
           const std::function<void(const void*)>& read = nullptr) const;

 private:
  Fd socket_;
};

}  // namespace dsec::net
