#include "vm/link.h"

// clang-format off: the kernel's headers yield to the C library's only if those come first.
#include <net/if.h>
#include <linux/if_tun.h>
// clang-format on

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "trunk/interface.h"

namespace dsec::vm {
namespace {

constexpr const char* kTap = "tap0";
constexpr int kTapIndex = 3;  // The gateway's link takes 2.

Fd make_tcp_socket() { return Fd(check(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket")); }

}  // namespace

Link::Link() : namespace_(open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY)) {
  const std::string ipv6 = "/proc/sys/net/ipv6/conf/default/disable_ipv6";
  if (exists_at(AT_FDCWD, ipv6)) write_control_at(AT_FDCWD, ipv6, "1");
  write_control_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_forward", "1");
  check(::ioctl(open_tap().get(), TUNSETPERSIST, 1), "keep the tap");
  const trunk::Interface tap(kTap);
  tap.set_hardware(trunk::kTapHardware);
  tap.raise();
}

Fd Link::open_tap() const {
  Fd tap(::open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  if (!tap) throw Error(Code::missing_feature, system_error("a microVM needs the module tun").what());
  ifreq request{};
  std::strncpy(request.ifr_name, kTap, IFNAMSIZ);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  check(::ioctl(tap.get(), TUNSETIFINDEX, &kTapIndex), "number the tap");
  check(::ioctl(tap.get(), TUNSETIFF, &request), "open the tap");
  return tap;
}

void Link::follow(uint32_t gateway) {
  const trunk::Interface link("eth0");
  const uint32_t given = link.address();
  if (given == 0) return;
  link.set_address(0);
  link.add_default_route(gateway);
  trunk::Interface(kTap).add_neighbour(given);
  address_ = given;
}

std::pair<Fd, Fd> make_tcp_pair() {
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const address = reinterpret_cast<sockaddr*>(&place);
  socklen_t size = sizeof place;
  const Fd listener = make_tcp_socket();
  check(::bind(listener.get(), address, size), "bind a socket");
  check(::getsockname(listener.get(), address, &size), "name a socket");
  check(::listen(listener.get(), 1), "listen");
  Fd theirs = make_tcp_socket();
  check(::connect(theirs.get(), address, size), "connect over loopback");
  Fd ours(check(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC), "accept"));
  const int on = 1;
  ::setsockopt(ours.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return {std::move(ours), std::move(theirs)};
}

}  // namespace dsec::vm
