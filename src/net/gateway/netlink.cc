#include "net/gateway/netlink.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"

namespace dsec::net {

NetlinkMessage& NetlinkMessage::put_text(uint16_t type, const std::string& text) {
  ::mnl_attr_put_strz(message_, type, text.c_str());
  return *this;
}

NetlinkMessage& NetlinkMessage::nest(uint16_t type, const std::function<void(NetlinkMessage&)>& fill) {
  nlattr* const begun = ::mnl_attr_nest_start(message_, type);
  fill(*this);
  ::mnl_attr_nest_end(message_, begun);
  return *this;
}

Netlink::Netlink()
    : socket_(check(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), "open netlink")) {}

int Netlink::try_ask(const NetlinkMessage& message, const std::function<void(const void*)>& read) const {
  if (::send(socket_.get(), &message.get(), message.get().nlmsg_len, 0) < 0) return errno;
  const auto take = [](const nlmsghdr* answer, void* reader) {
    if (const auto& given = *static_cast<decltype(&read)>(reader)) given(::mnl_nlmsg_get_payload(answer));
    return MNL_CB_OK;
  };
  alignas(nlmsghdr) std::array<char, 8 * kKiB> buffer{};
  for (int state = MNL_CB_OK; state != MNL_CB_STOP;) {
    const ssize_t size = TEMP_FAILURE_RETRY(::recv(socket_.get(), buffer.data(), buffer.size(), 0));
    if (size < 0) return errno;
    state =
        ::mnl_cb_run(buffer.data(), size, 0, 0, take, const_cast<std::function<void(const void*)>*>(&read));
    if (state == MNL_CB_ERROR) return errno;
  }
  return 0;
}

void Netlink::ask(const NetlinkMessage& message, std::string_view what,
                  const std::function<void(const void*)>& read) const {
  const int error = try_ask(message, read);
  if (error == EOPNOTSUPP || error == ENOENT)
    throw Error(Code::missing_feature, system_error(what, error).what());
  if (error != 0) throw system_error(what, error);
}

}  // namespace dsec::net
