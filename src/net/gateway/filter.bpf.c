// Judges every packet that a sandbox sends, at the far end of its link, where the sandbox has no rights.
// Nothing is ever forwarded. A packet that passes ends in the gateway's own stack, which has no server but
// the resolver, and so answers a refused one with a reset or "port unreachable".

// clang-format off: libbpf's headers need the kernel's types first.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
// clang-format on

#include "filter_maps.h"

#define NANOSECONDS 1000000000ULL
#define FRAGMENT_BITS 0x3fff
#define FLAG_SYN 0x02
#define FLAG_ACK 0x10
#define DNS_PORT 53
#define DATAGRAM_UNIT 2048
#define TCP_FLAGS_OFFSET 13

enum Meter { CONNECTIONS, QUERIES, DATAGRAMS, REFUSALS };

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, DSEC_MAX_LINKS);
  __type(key, __u32);
  __type(value, struct FilterLink);
} links SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4 << 20);
} events SEC(".maps");

struct Packet {
  struct bpf_sock_tuple ends;
  __u8 protocol;
  __u8 is_syn;
};

static __always_inline int parse(struct __sk_buff* skb, struct Packet* packet) {
  struct iphdr ip;
  if (skb->protocol != bpf_htons(ETH_P_IP) || bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof ip) < 0) return 0;
  // Options could name another route, and a later fragment has no ports. The link's MTU needs neither.
  if (ip.ihl != sizeof ip / 4 || (ip.frag_off & bpf_htons(FRAGMENT_BITS)) != 0) return 0;
  packet->ends.ipv4.saddr = ip.saddr;
  packet->ends.ipv4.daddr = ip.daddr;
  packet->protocol = ip.protocol;
  if (ip.protocol != IPPROTO_TCP && ip.protocol != IPPROTO_UDP) return 1;
  if (bpf_skb_load_bytes(skb, ETH_HLEN + sizeof ip, &packet->ends.ipv4.sport, 2 * sizeof(__be16)) < 0)
    return 0;
  if (ip.protocol == IPPROTO_UDP) return 1;
  __u8 flags = 0;
  if (bpf_skb_load_bytes(skb, ETH_HLEN + sizeof ip + TCP_FLAGS_OFFSET, &flags, 1) < 0) return 0;
  packet->is_syn = (flags & (FLAG_SYN | FLAG_ACK)) == FLAG_SYN;
  return 1;
}

// Cores may race here, which lets a few more through.
static __always_inline int is_within_rate(struct FilterLink* link, enum Meter meter, __u64 per_second,
                                          __u64 burst, __u64 cost) {
  const __u64 now = bpf_ktime_get_ns();
  const __u64 step = NANOSECONDS / per_second;
  const __u64 busy_until = link->busy_until[meter] > now ? link->busy_until[meter] : now;
  if (busy_until - now > burst * step) return 0;
  link->busy_until[meter] = busy_until + cost * step;
  return 1;
}

// One packet here can be many datagrams in the socket's buffer, or fill as much of it.
static __always_inline int admits_datagram(struct __sk_buff* skb, struct FilterLink* link, int is_query) {
  const __u32 unit = skb->gso_size != 0 && skb->gso_size < DATAGRAM_UNIT ? skb->gso_size : DATAGRAM_UNIT;
  const __u64 cost = 1 + skb->len / unit;
  return is_query ? is_within_rate(link, QUERIES, 500, 2000, cost)
                  : is_within_rate(link, DATAGRAMS, 10000, 2000, cost);
}

static __always_inline int is_allowed(const struct FilterLink* link, __u32 address, __u16 port,
                                      __u8 protocol) {
  // Only the gateway knows which name such an address stands for.
  if ((address & DSEC_RANGE_MASK) == DSEC_NAME_ADDRESSES) return 1;
  for (__u32 index = 0; index < DSEC_MAX_ROWS && index < link->row_count; ++index) {
    const struct FilterRow* row = &link->rows[index];
    if ((__u64)(address ^ row->first) >> (32 - row->prefix) == 0 && port >= row->first_port &&
        port <= row->last_port && (row->protocol == 0 || row->protocol == protocol))
      return row->allows;
  }
  return 0;
}

static __always_inline void report(struct __sk_buff* skb, enum FilterFate fate) {
  struct FilterEvent event = {.link = skb->ifindex, .fate = fate};
  __u64 size = skb->len - ETH_HLEN;
  if (size > sizeof event.headers) size = sizeof event.headers;
  asm volatile("" : "+r"(size));  // Or the compiler drops the next check, which the verifier needs.
  if (size < sizeof(struct iphdr) || size > sizeof event.headers) return;
  event.size = size;
  if (bpf_skb_load_bytes(skb, ETH_HLEN, event.headers, size) == 0)
    bpf_ringbuf_output(&events, &event, sizeof event, 0);
}

static __always_inline int refuse(struct __sk_buff* skb, struct FilterLink* link, enum FilterFate fate) {
  if (is_within_rate(link, REFUSALS, 200, 1000, 1)) report(skb, fate);
  return fate == DSEC_REFUSED ? TC_ACT_OK : TC_ACT_SHOT;
}

// Whether the gateway's stack takes the address for its own, and so answers for it.
static __always_inline int is_answered_for(__u32 address) {
  return (address & DSEC_RANGE_MASK) != DSEC_SANDBOX_ADDRESSES && (address >> 24) != IN_LOOPBACKNET &&
         (address >> 24) != 0 && address < INADDR_UNSPEC_GROUP;
}

static __always_inline int hand_to_relay(struct __sk_buff* skb, __u8 protocol) {
  struct bpf_sock_tuple relay = {
      .ipv4 = {.daddr = bpf_htonl(INADDR_LOOPBACK), .dport = bpf_htons(DSEC_RELAY_PORT)}};
  struct bpf_sock* socket = protocol == IPPROTO_TCP
                                ? bpf_skc_lookup_tcp(skb, &relay, sizeof relay.ipv4, BPF_F_CURRENT_NETNS, 0)
                                : bpf_sk_lookup_udp(skb, &relay, sizeof relay.ipv4, BPF_F_CURRENT_NETNS, 0);
  if (!socket) return TC_ACT_SHOT;
  const long error = bpf_sk_assign(skb, socket, 0);
  bpf_sk_release(socket);
  return error == 0 ? TC_ACT_OK : TC_ACT_SHOT;
}

// A connection that has just been forbidden gets nothing more. Once it is closed, the stack may say so.
static __always_inline int pass_if_unconnected(struct __sk_buff* skb, struct Packet* packet) {
  struct bpf_sock* socket =
      bpf_skc_lookup_tcp(skb, &packet->ends, sizeof packet->ends.ipv4, BPF_F_CURRENT_NETNS, 0);
  if (!socket) return TC_ACT_OK;
  bpf_sk_release(socket);
  return TC_ACT_SHOT;
}

SEC("tc")
int judge(struct __sk_buff* skb) {
  const __u32 index = skb->ifindex;
  struct FilterLink* link = bpf_map_lookup_elem(&links, &index);
  struct Packet packet = {};
  if (!link || !parse(skb, &packet) || bpf_ntohl(packet.ends.ipv4.saddr) != link->address) return TC_ACT_SHOT;
  const __u32 address = bpf_ntohl(packet.ends.ipv4.daddr);
  const __u16 port = bpf_ntohs(packet.ends.ipv4.dport);
  const int is_tcp = packet.protocol == IPPROTO_TCP;

  if (!is_tcp && packet.protocol != IPPROTO_UDP)
    return address == DSEC_GATEWAY_ADDRESS ? TC_ACT_SHOT : refuse(skb, link, DSEC_DROPPED);
  // Queries, and answers to other sandboxes, whose connections come from this address.
  if (address == DSEC_GATEWAY_ADDRESS)
    return is_tcp || admits_datagram(skb, link, port == DNS_PORT) ? TC_ACT_OK : TC_ACT_SHOT;
  if (!is_allowed(link, address, port, packet.protocol)) {
    if (!is_tcp || packet.is_syn)
      return refuse(skb, link, is_answered_for(address) ? DSEC_REFUSED : DSEC_DROPPED);
    return is_answered_for(address) ? pass_if_unconnected(skb, &packet) : TC_ACT_SHOT;
  }
  if (!is_tcp) return admits_datagram(skb, link, 0) ? hand_to_relay(skb, IPPROTO_UDP) : TC_ACT_SHOT;
  if (!packet.is_syn) return TC_ACT_OK;
  // Past the rate, TCP's own retries slow the sandbox down. Each connection may hold a port of the host for a
  // minute.
  if (is_within_rate(link, CONNECTIONS, 200, 2000, 1)) report(skb, DSEC_HELD);
  return TC_ACT_SHOT;
}

// On the gateway's loopback, to which it sends a held SYN again.
SEC("tc")
int admit(struct __sk_buff* skb) {
  struct Packet packet = {};
  return parse(skb, &packet) && packet.is_syn ? hand_to_relay(skb, IPPROTO_TCP) : TC_ACT_OK;
}
