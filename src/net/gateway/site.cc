#include "net/gateway/site.h"

#include <fcntl.h>
#include <netinet/ip.h>
#include <sched.h>
#include <sys/socket.h>

#include <cstdlib>

#include "base/files.h"
#include "base/namespaces.h"
#include "base/units.h"
#include "net/gateway/filter_maps.h"

namespace dsec::net {
namespace {

constexpr int kBacklog = 65535;
constexpr int kDatagramBufferBytes = 32 * kMiB;  // Sandboxes share it, so it holds several of their bursts.
constexpr uint16_t kDnsPort = 53;

// A new namespace copies some of these from the host.
constexpr auto kKernelOptions = std::to_array<std::pair<const char*, const char*>>({
    {"ipv4/ip_forward", "0"},
    {"ipv4/conf/default/forwarding", "0"},
    {"ipv4/conf/all/rp_filter", "0"},
    {"ipv4/conf/default/rp_filter", "0"},
    {"ipv4/conf/all/route_localnet", "0"},
    {"ipv4/conf/default/route_localnet", "0"},
    {"ipv4/icmp_ratemask", "0"},  // Every refusal is told at once.
    {"ipv4/tcp_max_tw_buckets",
     "0"},  // Or an address's next owner would wait out the last one's connections.
    {"ipv4/tcp_no_metrics_save", "1"},
    {"ipv4/tcp_rmem", "4096 131072 2097152"},  // A link has no delay to make up for.
    {"ipv4/tcp_synack_retries", "2"},
    {"ipv4/tcp_syncookies", "0"},
    {"core/somaxconn", "65535"},
});

Fd open_network() { return open_at(AT_FDCWD, "/proc/thread-self/ns/net", O_RDONLY); }

// The calling thread is in another network namespace for as long as this lives.
class Visit {
 public:
  Visit(int there, int home) : home_(home) {
    check(::setns(there, CLONE_NEWNET), "enter a network namespace");
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    if (::setns(home_, CLONE_NEWNET) < 0) std::abort();  // It would go on to serve others from there.
  }

 private:
  int home_;
};

Fd make_bound(int type, const Endpoint& place) {
  Fd socket = make_socket(type);
  const sockaddr_in address = to_sockaddr(place);
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "bind a socket of the gateway");
  return socket;
}

}  // namespace

Fd make_socket(int type, int protocol) {
  return Fd(check(::socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol), "make a socket"));
}

void set_option(int socket, int level, int name, int value) {
  check(::setsockopt(socket, level, name, &value, sizeof value), "set a socket's option");
}

Site::Site(const Filter& filter) : filter_(filter), host_(open_network()) {
  const Visit away(host_.get(), host_.get());
  enter_new_network();
  own_ = open_network();
  const Fd options = open_at(AT_FDCWD, "/proc/sys/net", O_PATH | O_DIRECTORY);
  for (const auto& [name, value] : kKernelOptions) write_control_at(options.get(), name, value);
  if (exists_at(options.get(), "ipv6"))
    write_control_at(options.get(), "ipv6/conf/default/disable_ipv6", "1");
  wire_gateway(Netlink(), filter.loopback_program());

  connections_ = make_bound(SOCK_STREAM, {INADDR_LOOPBACK, DSEC_RELAY_PORT});
  check(::listen(connections_.get(), kBacklog), "listen for sandboxes");
  datagrams_ = make_bound(SOCK_DGRAM, {INADDR_LOOPBACK, DSEC_RELAY_PORT});
  set_option(datagrams_.get(), IPPROTO_IP, IP_RECVORIGDSTADDR, 1);
  queries_ = make_bound(SOCK_DGRAM, {kGatewayAddress, kDnsPort});
  for (const int socket : {datagrams_.get(), queries_.get()})
    set_option(socket, SOL_SOCKET, SO_RCVBUFFORCE, kDatagramBufferBytes);
  raw_ = net::make_socket(SOCK_RAW, IPPROTO_RAW);
  for (const int socket : {raw_.get(), queries_.get()})
    set_option(socket, SOL_SOCKET, SO_SNDBUFFORCE, kDatagramBufferBytes);
}

Fd Site::make_socket(int type) const {
  const Visit inside(own_.get(), host_.get());
  return make_bound(type, {kGatewayAddress, 0});
}

void Site::send(std::string_view packet) const {
  sockaddr_in address{.sin_family = AF_INET};
  std::memcpy(&address.sin_addr, packet.data() + offsetof(iphdr, daddr), sizeof address.sin_addr);
  ::sendto(raw_.get(), packet.data(), packet.size(), 0, reinterpret_cast<const sockaddr*>(&address),
           sizeof address);
}

void Site::wire(uint32_t index, Address address, int sandbox_namespace) const {
  const auto netlink_of = [this](int there) {
    const Visit inside(there, host_.get());
    return Netlink();
  };
  wire_sandbox(netlink_of(own_.get()), netlink_of(sandbox_namespace),
               {index, address, filter_.link_program(), sandbox_namespace});
}

}  // namespace dsec::net
