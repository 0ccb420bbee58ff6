#include "net/gateway/flow.h"

#include <sys/socket.h>

#include <algorithm>
#include <system_error>

#include "base/error.h"

namespace dsec::net {
namespace {

using async::Task;
using Cause = Refusal::Cause;

constexpr std::chrono::seconds kLookupPatience(20);
constexpr std::chrono::seconds kLookupPatienceBehindProxy(2);
constexpr size_t kFlowsThatAnyMayHave = 16;

// Its clients name no host, and its servers have no virtual ones.
constexpr uint16_t kSshPort = 22;

bool must_name_host(const Grant& grant, uint16_t port) { return needs_naming(grant) && port != kSshPort; }

bool is_private(Address address) {
  return std::ranges::any_of(kPrivateRanges, [&](const Range& range) { return range.contains(address); });
}

}  // namespace

Flow::Flow(Shared& shared, std::shared_ptr<Link> link, const Ends& ends)
    : shared_(shared),
      link_(std::move(link)),
      ends_(ends),
      name_(link_->names.name_at(ends.destination.address)),
      host_(name_.empty() ? dotted(ends.destination.address) : name_) {
  link_->flows[ends_] = this;
  ++link_->open_flows;
  ++shared_.open_flows;
}

Flow::~Flow() {
  unlist();
  --link_->open_flows;
  --shared_.open_flows;
}

void Flow::unlist() {
  if (const auto found = link_->flows.find(ends_); found != link_->flows.end() && found->second == this)
    link_->flows.erase(found);
}

Task<> Flow::live(std::unique_ptr<Flow> flow) {
  try {
    if (!flow->is_cut_ && flow->is_within_limits()) co_await flow->find_way();
    if (!flow->is_cut_) co_await flow->carry();
  } catch (const std::exception& error) {
    flow->refuse(Cause::unreachable, error.what());
  }
}

bool Flow::is_within_limits() {
  // The last quarter is kept for sandboxes that have few.
  const size_t most =
      link_->open_flows <= kFlowsThatAnyMayHave ? shared_.most_flows : shared_.most_flows / 4 * 3;
  if (link_->open_flows > kMaxForOneSandbox) refuse(Cause::limit, "a sandbox may have 1024 connections open");
  if (shared_.open_flows > most) refuse(Cause::limit, "the node has too many connections open");
  return !is_cut_;
}

Policy::Verdict Flow::judge() const {
  if (!name_.empty()) return link_->policy.judge(name_, ends_.destination.port, ends_.protocol);
  return link_->policy.judge(ends_.destination, ends_.protocol);
}

Task<> Flow::find_way() {
  if (name_.empty() && kNameAddresses.contains(ends_.destination.address))
    co_return refuse(Cause::unreachable, "the address stands for no name now; look the name up again");
  const Policy::Verdict verdict = judge();
  if (!verdict) co_return refuse(Cause::rules, verdict.refusal);
  const Grant::Kind kind = verdict.grant->kind;
  const uint16_t port = ends_.destination.port;
  is_judged_ = true;
  place_ = verdict.grant->place;
  must_name_host_ = must_name_host(*verdict.grant, port);
  if (kind == Grant::Kind::service) co_return co_await look_up_servers(place_, port);
  if (kind == Grant::Kind::index || kind == Grant::Kind::node) {
    way_ = kind == Grant::Kind::index ? Way::to_index : name_ == kApiHost ? Way::to_api : Way::to_model;
    co_return;
  }
  if (kind == Grant::Kind::sandbox) {
    const auto other = shared_.links.find(place_);
    if (other == shared_.links.end())
      co_return refuse(Cause::unreachable, "sandbox " + place_ + " has ended");
    way_ = Way::to_sandbox;
    servers_.push_back({other->second->address, port});
    co_return;
  }

  const bool is_proxied =
      ends_.protocol == Protocol::tcp && shared_.needs_proxy(host_) && !is_private(ends_.destination.address);
  const Lookups::Result found = co_await shared_.lookups.find(
      link_, host_, is_proxied ? kLookupPatienceBehindProxy : kLookupPatience, kind == Grant::Kind::mirror);
  if (is_cut_) co_return;
  if (found.is_too_many) co_return refuse(Cause::limit, found.failure);
  if (found.addresses.empty() && !is_proxied) co_return refuse(Cause::unreachable, found.failure);
  real_addresses_ = found.addresses;
  keep_open_servers(*judge().grant);  // The policy may be another by now, but it has not cut this flow.
  if (is_cut_ || !is_proxied || !shared_.proxy) co_return;
  way_ = Way::through_proxy;
  const HostAndPort proxy = shared_.proxy->server;
  co_await look_up_servers(proxy.host, proxy.port);
}

// One closed address spoils the name, since a proxy would choose for itself.
void Flow::keep_open_servers(const Grant& grant) {
  for (const Address address : real_addresses_) {
    const Endpoint server{address, ends_.destination.port};
    std::string refusal =
        name_.empty() ? "" : link_->policy.judge_resolved(grant, server, ends_.protocol).refusal;
    if (refusal.empty() && !is_ordinary_neighbour(shared_.host_routes, address))
      refusal = "the address is the host";
    if (!refusal.empty())
      return refuse(Cause::rules, name_.empty() ? refusal : "it is at " + dotted(address) + ": " + refusal);
    servers_.push_back(server);
  }
}

// Of a host that the node's own config names.
Task<> Flow::look_up_servers(std::string host, uint16_t port) {
  const Lookups::Result found = co_await shared_.lookups.find(link_, host, kLookupPatience, true);
  servers_.clear();
  for (const Address address : found.addresses) servers_.push_back({address, port});
  if (servers_.empty()) refuse(found.is_too_many ? Cause::limit : Cause::unreachable, found.failure);
}

Fd Flow::make_socket() const {
  const int type = ends_.protocol == Protocol::tcp ? SOCK_STREAM : SOCK_DGRAM;
  return way_ == Way::to_sandbox ? shared_.site.make_socket(type) : net::make_socket(type);
}

bool Flow::accept_name(const std::string& claimed) {
  const std::string shown = is_host_name(claimed) ? claimed : host_;
  std::string refusal = link_->policy.forbiddance(claimed, ends_.destination.port, ends_.protocol);
  if (must_name_host_ && claimed != name_) {
    refusal = is_host_name(claimed)
                  ? "it was asked for at the address of " + name_
                  : "the client named no host; for protocols other than TLS and HTTP, end the rule in /tcp";
  }
  if (!refusal.empty()) refuse(Cause::rules, refusal, shown);
  claimed_name_ = claimed;
  return !is_cut_;
}

void Flow::judge_again() {
  const Policy::Verdict verdict = judge();
  if (!verdict) return refuse(Cause::rules, "the rules changed: " + verdict.refusal);
  if (!is_judged_) return;
  const uint16_t port = ends_.destination.port;
  const auto stays_open = [&](Address address) {
    return name_.empty() || link_->policy.judge_resolved(*verdict.grant, {address, port}, ends_.protocol);
  };
  if (verdict.grant->place != place_ || (must_name_host(*verdict.grant, port) && !must_name_host_) ||
      !std::ranges::all_of(real_addresses_, stays_open) ||
      (!claimed_name_.empty() && !link_->policy.forbiddance(claimed_name_, port, ends_.protocol).empty()))
    refuse(Cause::rules, "the rules changed");
}

void Flow::note(Cause cause, std::string reason, const std::string& host) {
  link_->refusals.add({host.empty() ? host_ : host, ends_.destination.port, name_of(ends_.protocol), cause,
                       std::move(reason)});
}

void Flow::refuse(Cause cause, std::string reason, const std::string& host) {
  if (is_cut_) return;
  note(cause, std::move(reason), host);
  turn_away(Unreachable::port);
  cut();
}

void Flow::give_up(int os_error) {
  if (is_cut_) return;
  if (os_error != ECONNREFUSED) turn_away(Unreachable::host);
  refuse(Cause::unreachable,
         (way_ == Way::through_proxy ? "the node's proxy: " : "") + std::system_category().message(os_error));
}

void Flow::cut_if_to(const std::string& sandbox_id) {
  if (way_ == Way::to_sandbox && place_ == sandbox_id)
    refuse(Cause::unreachable, "sandbox " + place_ + " has ended");
}

void Flow::cut() {
  is_cut_ = true;
  unlist();
  interrupt();
}

}  // namespace dsec::net
