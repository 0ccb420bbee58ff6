#include "net/gateway/packets.h"

#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include <cstring>

namespace dsec::net {
namespace {

constexpr size_t kQuotedBytes = sizeof(iphdr) + 8;  // RFC 792.

template <typename Header>
Header read(std::string_view bytes, size_t offset = sizeof(iphdr)) {
  Header header{};
  bytes.substr(offset).copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

template <typename Header>
std::string bytes_of(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

// RFC 1071.
void put_checksum(std::string& body, size_t offset, const std::string& pseudo_header = {}) {
  body[offset] = body[offset + 1] = 0;
  const std::string all = pseudo_header + body;
  uint32_t sum = 0;
  for (size_t at = 0; at < all.size(); ++at) sum += static_cast<uint8_t>(all[at]) << (at % 2 == 0 ? 8 : 0);
  while (sum > UINT16_MAX) sum = (sum >> 16) + (sum & UINT16_MAX);
  body[offset] = static_cast<char>(~sum >> 8);
  body[offset + 1] = static_cast<char>(~sum);
}

std::string packet(uint32_t source, uint32_t destination, uint8_t protocol, std::string_view body) {
  iphdr header{};
  header.version = IPVERSION;
  header.ihl = sizeof header / 4;
  header.tot_len = htons(sizeof header + body.size());
  header.ttl = IPDEFTTL;
  header.protocol = protocol;
  header.saddr = source;
  header.daddr = destination;
  return bytes_of(header).append(body);
}

std::string segment(uint32_t source, uint32_t destination, std::string body) {
  put_checksum(
      body, offsetof(tcphdr, check),
      bytes_of(source) + bytes_of(destination) + bytes_of(htons(IPPROTO_TCP)) + bytes_of(htons(body.size())));
  return packet(source, destination, IPPROTO_TCP, body);
}

size_t tcp_header_bytes(std::string_view headers) { return size_t{4} * read<tcphdr>(headers).doff; }

}  // namespace

std::optional<Ends> ends_of(std::string_view headers) {
  if (headers.size() < kQuotedBytes) return std::nullopt;
  const auto ip = read<iphdr>(headers, 0);
  Ends ends{{ntohl(ip.saddr)}, {ntohl(ip.daddr)}};
  if (ip.protocol != IPPROTO_TCP && ip.protocol != IPPROTO_UDP) return ends;
  if (ip.protocol == IPPROTO_TCP &&
      (tcp_header_bytes(headers) < sizeof(tcphdr) || sizeof ip + tcp_header_bytes(headers) > headers.size()))
    return std::nullopt;
  ends.protocol = static_cast<Protocol>(ip.protocol);
  ends.source.port = ntohs(read<udphdr>(headers).source);  // TCP has them in the same place.
  ends.destination.port = ntohs(read<udphdr>(headers).dest);
  return ends;
}

uint32_t sequence_of(std::string_view syn) { return ntohl(read<tcphdr>(syn).seq); }

// Its checksum was left for a network card to finish.
std::string repeat_of(std::string_view syn) {
  const auto ip = read<iphdr>(syn, 0);
  return segment(ip.saddr, ip.daddr, std::string(syn.substr(sizeof ip, tcp_header_bytes(syn))));
}

std::string reset_for(std::string_view syn) {
  const auto ip = read<iphdr>(syn, 0);
  const auto asked = read<tcphdr>(syn);
  tcphdr answer{};
  answer.source = asked.dest;
  answer.dest = asked.source;
  answer.ack_seq = htonl(sequence_of(syn) + 1);
  answer.doff = sizeof answer / 4;
  answer.rst = answer.ack = 1;
  return segment(ip.daddr, ip.saddr, bytes_of(answer));
}

std::string unreachable_for(std::string_view headers, Unreachable why) {
  const auto ip = read<iphdr>(headers, 0);
  if (ip.protocol == IPPROTO_ICMP && !ICMP_INFOTYPE(read<icmphdr>(headers).type)) return {};
  std::string body = bytes_of(icmphdr{.type = ICMP_DEST_UNREACH, .code = static_cast<uint8_t>(why)});
  body += headers.substr(0, kQuotedBytes);
  put_checksum(body, offsetof(icmphdr, checksum));
  return packet(ip.daddr, ip.saddr, IPPROTO_ICMP, body);
}

std::string datagram(const Endpoint& source, const Endpoint& destination, std::string_view payload) {
  udphdr header{};  // Over IPv4 it needs no checksum.
  header.source = htons(source.port);
  header.dest = htons(destination.port);
  header.len = htons(sizeof header + payload.size());
  return packet(htonl(source.address), htonl(destination.address), IPPROTO_UDP,
                bytes_of(header).append(payload));
}

}  // namespace dsec::net
