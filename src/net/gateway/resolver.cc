#include "net/gateway/resolver.h"

// clang-format off: without this, ldns defines bool for itself.
#include <cstdbool>
#include <ldns/ldns.h>
// clang-format on
#include <sys/socket.h>

#include <cstdlib>

namespace dsec::net {
namespace {

using Packet = std::unique_ptr<ldns_pkt, decltype([](ldns_pkt* packet) { ::ldns_pkt_free(packet); })>;
template <typename Value>
using Allocated =
    std::unique_ptr<Value, decltype([](Value* value) { std::free(value); })>;  // NOLINT(*-no-malloc)

constexpr std::chrono::seconds kPatience(10);
constexpr size_t kMaxQueryBytes = 1232;  // Names that point at each other make a long one slow to read.

Packet parse_query(const std::string& bytes) {
  ldns_pkt* parsed = nullptr;
  if (bytes.size() > kMaxQueryBytes ||
      ::ldns_wire2pkt(&parsed, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()) !=
          LDNS_STATUS_OK)
    return nullptr;
  Packet query(parsed);
  if (::ldns_pkt_qr(parsed) || ::ldns_pkt_get_opcode(parsed) != LDNS_PACKET_QUERY ||
      ::ldns_pkt_qdcount(parsed) != 1)
    return nullptr;
  return query;
}

const ldns_rr* question_of(const ldns_pkt* query) { return ::ldns_rr_list_rr(::ldns_pkt_question(query), 0); }

// With odd bytes escaped.
std::string name_in(const ldns_rr* question) {
  const Allocated<char> text(::ldns_rdf2str(::ldns_rr_owner(question)));
  return text ? normal_name(text.get()).substr(0, LDNS_MAX_DOMAINLEN) : "";
}

void send_answer(const Site& site, const Endpoint& asker, const ldns_pkt* query, ldns_pkt_rcode code,
                 std::optional<Address> address = std::nullopt) {
  const Packet answer(::ldns_pkt_new());
  ::ldns_pkt_set_id(answer.get(), ::ldns_pkt_id(query));
  ::ldns_pkt_set_flags(answer.get(), LDNS_QR | LDNS_AA | LDNS_RA | (::ldns_pkt_rd(query) ? LDNS_RD : 0));
  ::ldns_pkt_set_rcode(answer.get(), code);
  ::ldns_pkt_push_rr(answer.get(), LDNS_SECTION_QUESTION, ::ldns_rr_clone(question_of(query)));
  if (address) {
    ldns_rr* const record = ::ldns_rr_clone(question_of(query));
    const uint32_t bytes = htonl(*address);
    ::ldns_rr_set_question(record, false);
    ::ldns_rr_set_ttl(record, Lookups::kSecondsToKeep);
    ::ldns_rr_push_rdf(record, ::ldns_rdf_new_frm_data(LDNS_RDF_TYPE_A, sizeof bytes, &bytes));
    ::ldns_pkt_push_rr(answer.get(), LDNS_SECTION_ANSWER, record);
  }
  uint8_t* wire = nullptr;
  size_t size = 0;
  if (::ldns_pkt2wire(&wire, answer.get(), &size) != LDNS_STATUS_OK) return;
  const Allocated<uint8_t> owned(wire);
  const sockaddr_in to = to_sockaddr(asker);
  ::sendto(site.queries(), wire, size, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
}

}  // namespace

async::Task<> answer_query(Shared& shared, std::shared_ptr<Link> link, Endpoint asker, std::string bytes) {
  const Packet query = parse_query(bytes);
  if (!query) co_return;
  const std::string name = name_in(question_of(query.get()));
  const ldns_rr_type type = ::ldns_rr_get_type(question_of(query.get()));
  const Policy::Verdict verdict =
      is_host_name(name) ? link->policy.judge_lookup(name) : Policy::Verdict{nullptr, "it is no host's name"};
  if (!verdict || type == LDNS_RR_TYPE_PTR) {
    // Resolvers ask for AAAA beside A, and for the names of addresses, unbidden.
    if (type != LDNS_RR_TYPE_AAAA && type != LDNS_RR_TYPE_PTR)
      link->refusals.add({name, 0, "dns", Refusal::Cause::rules, verdict.refusal});
    co_return send_answer(shared.site, asker, query.get(), LDNS_RCODE_NXDOMAIN);
  }
  if (type != LDNS_RR_TYPE_A) co_return send_answer(shared.site, asker, query.get(), LDNS_RCODE_NOERROR);

  // Behind a proxy, the node may be unable to resolve what it can reach.
  if (verdict.grant->place.empty() && !shared.needs_proxy(name)) {
    const bool is_mirror = verdict.grant->kind == Grant::Kind::mirror;
    const Lookups::Result found = co_await shared.lookups.find(link, name, kPatience, is_mirror);
    if (found.addresses.empty()) {
      link->refusals.add({name, 0, "dns",
                          found.is_too_many ? Refusal::Cause::limit : Refusal::Cause::unreachable,
                          found.failure});
      co_return send_answer(shared.site, asker, query.get(),
                            found.is_unknown ? LDNS_RCODE_NXDOMAIN : LDNS_RCODE_SERVFAIL);
    }
  }
  send_answer(shared.site, asker, query.get(), LDNS_RCODE_NOERROR, link->names.address_for(name));
}

}  // namespace dsec::net
