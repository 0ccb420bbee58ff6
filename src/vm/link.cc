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
#include "vm/tool.h"

namespace dsec::vm {
namespace {

constexpr const char* kTap = "tap0";
constexpr int kTapIndex = 3;  // The gateway's link takes 2.
constexpr uint16_t kDhcpServersPort = 67;

constexpr const char* kTranslation = R"(
  add table ip dsec
  add chain ip dsec in { type nat hook prerouting priority -100; }
  add chain ip dsec out { type nat hook postrouting priority 100; }
  add rule ip dsec in iifname "eth0" dnat to 10.0.2.15
  add rule ip dsec out oifname "eth0" masquerade
)";

void begin_translating() {
  const Outcome outcome = run_tool({.arguments = {kFirewallTool, kTranslation}, .is_keepers_equal = true});
  if (outcome.status == 0) return;
  throw Error(
      Code::missing_feature,
      "a full VM's network rules need the package nftables, and NAT in the kernel: " + outcome.complaint);
}

Fd make_tcp_socket() { return Fd(check(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket")); }

}  // namespace

Link::Link(bool translates)
    : namespace_(open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY)), translates_(translates) {
  const std::string ipv6 = "/proc/sys/net/ipv6/conf/default/disable_ipv6";
  if (exists_at(AT_FDCWD, ipv6)) write_control_at(AT_FDCWD, ipv6, "1");
  write_control_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_forward", "1");
  check(::ioctl(open_tap().get(), TUNSETPERSIST, 1), "keep the tap");
  const trunk::Interface tap(kTap);
  tap.set_hardware(trunk::kTapHardware);
  if (!translates) {
    tap.raise();
    return;
  }
  // Or ARP from made-up addresses would fill the host's one table of neighbours.
  for (const std::string device : {"all", kTap})
    write_control_at(AT_FDCWD, "/proc/sys/net/ipv4/conf/" + device + "/rp_filter", "1");
  tap.raise_as_ethernet();
  tap.set_address(kRoutersAddress);
  tap.add_neighbour(kGuestsAddress, kGuestsHardware);
}

Fd Link::listen_for_dhcp() const {
  Fd socket(check(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
  const int on = 1;
  // Some clients drop a packet whose checksum is left to the network card.
  for (const int option : {SO_BROADCAST, SO_NO_CHECK})
    ::setsockopt(socket.get(), SOL_SOCKET, option, &on, sizeof on);
  check(::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &kTapIndex, sizeof kTapIndex),
        "bind to the tap");
  const sockaddr_in place{.sin_family = AF_INET, .sin_port = htons(kDhcpServersPort)};
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place), "serve DHCP");
  return socket;
}

Fd Link::open_tap() const {
  Fd tap(::open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  if (!tap) throw Error(Code::missing_feature, system_error("a VM needs the module tun").what());
  ifreq request{};
  std::strncpy(request.ifr_name, kTap, IFNAMSIZ);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  check(::ioctl(tap.get(), TUNSETIFINDEX, &kTapIndex), "number the tap");
  check(::ioctl(tap.get(), TUNSETIFF, &request), "open the tap");
  return tap;
}

int Link::lend_namespace() {
  if (translates_ && !has_rules_) begin_translating();
  has_rules_ = true;
  return namespace_.get();
}

void Link::follow(uint32_t gateway) {
  if (translates_) return;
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
