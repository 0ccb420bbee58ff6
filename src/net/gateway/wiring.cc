#include "net/gateway/wiring.h"

// clang-format off: the kernel's headers yield to the C library's only if those come first.
#include <net/if.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
// clang-format on

#include <thread>

#include "base/error.h"
#include "net/ranges.h"

namespace dsec::net {
namespace {

using Message = NetlinkMessage;

constexpr uint16_t kNew = NLM_F_CREATE | NLM_F_EXCL;
constexpr int kLoopbackIndex = 1;
constexpr int kInnerIndex = 2;

// No wire is crossed, so a datagram is never split, and TCP is spared work.
constexpr uint32_t kMtu = 65520;

// From Linux 6.3, TCP hands over this much at a time. Older kernels pass the attribute over.
constexpr uint16_t kIflaGsoIpv4MaxSize = 63;
constexpr uint32_t kBatchBytes = 8 * kMtu;

// The link loses nothing, so pacing would only cost. Every kernel has this one.
void put_congestion_control(Message& metrics) { metrics.put_text(RTAX_CC_ALGO, "reno"); }

// Both ends have the same, and neither asks for the other's.
std::array<uint8_t, ETH_ALEN> hardware_address(Address address) {
  return {0x02,
          0xd5,
          static_cast<uint8_t>(address >> 24),
          static_cast<uint8_t>(address >> 16),
          static_cast<uint8_t>(address >> 8),
          static_cast<uint8_t>(address)};
}

ifinfomsg link_header(int index, unsigned flags = 0) {
  return {.ifi_index = index, .ifi_flags = flags, .ifi_change = flags};
}

rtmsg route_header(uint8_t prefix, uint8_t table, uint8_t scope, uint8_t type, unsigned flags = 0) {
  return {.rtm_family = AF_INET,
          .rtm_dst_len = prefix,
          .rtm_table = table,
          .rtm_protocol = RTPROT_STATIC,
          .rtm_scope = scope,
          .rtm_type = type,
          .rtm_flags = flags};
}

void hook_arrivals(const Netlink& netlink, int index, int program) {
  const tcmsg queue{
      .tcm_ifindex = index, .tcm_handle = TC_H_MAKE(TC_H_INGRESS, 0), .tcm_parent = TC_H_INGRESS};
  netlink.ask(Message(RTM_NEWQDISC, kNew, queue).put_text(TCA_KIND, "ingress"),
              "network rules need the module sch_ingress");
  const tcmsg filter{.tcm_ifindex = index,
                     .tcm_parent = queue.tcm_handle,
                     .tcm_info = TC_H_MAKE(1U << 16, htons(ETH_P_ALL))};
  netlink.ask(
      Message(RTM_NEWTFILTER, kNew, filter)
          .put_text(TCA_KIND, "bpf")
          .nest(TCA_OPTIONS,
                [&](Message& options) {
                  options.put(TCA_BPF_FD, program).put(TCA_BPF_FLAGS, uint32_t{TCA_BPF_FLAG_ACT_DIRECT});
                }),
      "network rules need the module cls_bpf");
}

void make_pair(const Netlink& gateway, const Netlink& sandbox, const Wire& wire) {
  const auto describe = [&](Message& end, const std::string& name) -> Message& {
    return end.put_text(IFLA_IFNAME, name)
        .put(IFLA_ADDRESS, hardware_address(wire.address))
        .put(IFLA_MTU, kMtu)
        .put(kIflaGsoIpv4MaxSize, kBatchBytes)
        .put(IFLA_NUM_TX_QUEUES, 1)
        .put(IFLA_NUM_RX_QUEUES, 1);
  };
  Message request(RTM_NEWLINK, kNew, link_header(static_cast<int>(wire.index), IFF_NOARP));
  describe(request, "sb" + std::to_string(wire.index)).nest(IFLA_LINKINFO, [&](Message& kind) {
    kind.put_text(IFLA_INFO_KIND, "veth").nest(IFLA_INFO_DATA, [&](Message& data) {
      data.nest(VETH_INFO_PEER, [&](Message& peer) {
        describe(peer.put_header(link_header(kInnerIndex, IFF_NOARP)), "eth0")
            .put(IFLA_NET_NS_FD, wire.sandbox_namespace);
      });
    });
  });
  if (gateway.try_ask(request) == 0) return;
  // The link to a gateway that died may not have gone yet.
  sandbox.try_ask(Message(RTM_DELLINK, 0, link_header(kInnerIndex)));
  gateway.ask(request, "network rules need the module veth");
}

void add_neighbour(const Netlink& netlink, int index, Address neighbour, const Wire& wire) {
  // The host's one table holds 1,024 entries by default, and only permanent ones don't count.
  const ndmsg header{.ndm_family = AF_INET, .ndm_ifindex = index, .ndm_state = NUD_PERMANENT};
  netlink.ask(Message(RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, header)
                  .put_address(NDA_DST, neighbour)
                  .put(NDA_LLADDR, hardware_address(wire.address)),
              "add a neighbour");
}

void raise_inner_end(const Netlink& sandbox, const Wire& wire) {
  // It fails on a kernel that has no IPv6 to turn off.
  sandbox.try_ask(Message(RTM_SETLINK, 0, link_header(kInnerIndex)).nest(IFLA_AF_SPEC, [](Message& families) {
    families.nest(AF_INET6,
                  [](Message& six) { six.put(IFLA_INET6_ADDR_GEN_MODE, uint8_t{IN6_ADDR_GEN_MODE_NONE}); });
  }));
  const ifaddrmsg address{.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = kInnerIndex};
  sandbox.ask(Message(RTM_NEWADDR, kNew, address).put_address(IFA_LOCAL, wire.address),
              "give a sandbox its address");
  sandbox.ask(Message(RTM_SETLINK, 0, link_header(kInnerIndex, IFF_UP)), "bring a link up");
  add_neighbour(sandbox, kInnerIndex, kGatewayAddress, wire);
  sandbox.ask(Message(RTM_NEWROUTE, kNew,
                      route_header(0, RT_TABLE_MAIN, RT_SCOPE_UNIVERSE, RTN_UNICAST, RTNH_F_ONLINK))
                  .put_address(RTA_GATEWAY, kGatewayAddress)
                  .put(RTA_OIF, kInnerIndex)
                  .nest(RTA_METRICS, put_congestion_control),
              "give a sandbox its route");
}

void raise_outer_end(const Netlink& gateway, const Wire& wire) {
  const int index = static_cast<int>(wire.index);
  gateway.ask(Message(RTM_SETLINK, 0, link_header(index, IFF_UP)), "bring a link up");
  add_neighbour(gateway, index, wire.address, wire);
  // The address's last link may still be there. In this table, since that has the route for all others.
  gateway.ask(Message(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE,
                      route_header(32, RT_TABLE_LOCAL, RT_SCOPE_LINK, RTN_UNICAST))
                  .put_address(RTA_DST, wire.address)
                  .put(RTA_OIF, index)
                  .nest(RTA_METRICS, put_congestion_control),
              "route to a sandbox");
}

// The end that came up first drops all that it is given until a worker of the kernel has seen its carrier.
void await_carrier(const Netlink& sandbox) {
  using namespace std::chrono_literals;
  for (const auto deadline = std::chrono::steady_clock::now() + 30s;
       std::chrono::steady_clock::now() < deadline;) {
    unsigned flags = 0;
    sandbox.ask(Message(RTM_GETLINK, 0, link_header(kInnerIndex)), "look at a link",
                [&](const void* link) { flags = static_cast<const ifinfomsg*>(link)->ifi_flags; });
    if ((flags & IFF_RUNNING) != 0) return;
    std::this_thread::sleep_for(100us);
  }
  throw Error(Code::overloaded, "the kernel took too long to bring a link up");
}

}  // namespace

void wire_gateway(const Netlink& gateway, int loopback_program) {
  hook_arrivals(gateway, kLoopbackIndex, loopback_program);
  gateway.ask(Message(RTM_NEWROUTE, kNew, route_header(0, RT_TABLE_LOCAL, RT_SCOPE_HOST, RTN_LOCAL))
                  .put(RTA_OIF, kLoopbackIndex),
              "add the gateway's route");
}

void wire_sandbox(const Netlink& gateway, const Netlink& sandbox, const Wire& wire) {
  make_pair(gateway, sandbox, wire);
  hook_arrivals(gateway, static_cast<int>(wire.index), wire.program);  // While nothing can pass yet.
  raise_inner_end(sandbox, wire);
  raise_outer_end(gateway, wire);
  await_carrier(sandbox);
}

bool is_ordinary_neighbour(const Netlink& host, Address address) {
  uint8_t type = RTN_UNSPEC;
  const int error = host.try_ask(
      Message(RTM_GETROUTE, 0, rtmsg{.rtm_family = AF_INET, .rtm_dst_len = 32}).put_address(RTA_DST, address),
      [&](const void* route) { type = static_cast<const rtmsg*>(route)->rtm_type; });
  if (error == ENETUNREACH || error == EHOSTUNREACH || error == EACCES || error == EINVAL) return true;
  if (error != 0) throw system_error("look up a route", error);
  return type == RTN_UNICAST;
}

}  // namespace dsec::net
