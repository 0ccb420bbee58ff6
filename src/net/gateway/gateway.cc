#include "net/gateway/gateway.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/process.h"
#include "net/gateway/resolver.h"
#include "net/gateway/tcp_flow.h"
#include "net/gateway/udp_flow.h"

namespace dsec::net {
namespace {

using async::Task;

constexpr std::chrono::seconds kGreetingPatience(60);
constexpr size_t kArrivalsPerTurn = 256;  // Busy connections can make a round of the loop long.
constexpr std::chrono::milliseconds kPauseAfterFailure(20);

std::vector<Grant> parse_grants(const std::vector<std::string>& lines) {
  std::vector<Grant> grants(lines.size());
  std::ranges::transform(lines, grants.begin(), parse_grant);
  return grants;
}

// Each may leave the link's list meanwhile.
std::vector<Flow*> flows_of(const Link& link) {
  std::vector<Flow*> flows;
  flows.reserve(link.flows.size());
  for (const auto& [ends, flow] : link.flows) flows.push_back(flow);
  return flows;
}

template <typename Kind>
Kind* find_flow(const Link& link, const Ends& ends) {
  const auto found = link.flows.find(ends);
  return found == link.flows.end() ? nullptr : dynamic_cast<Kind*>(found->second);
}

sockaddr* as_sockaddr(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

}  // namespace

Gateway::Gateway(async::Loop& loop, Filter& filter, const Site& site, size_t most_flows)
    : filter_(filter), shared_{loop, site, most_flows} {}

Task<> Gateway::serve() {
  shared_.loop.spawn(read_from(filter_.events_fd(), &Gateway::take_events));
  shared_.loop.spawn(read_from(shared_.site.connections(), &Gateway::take_connection));
  shared_.loop.spawn(read_from(shared_.site.datagrams(), &Gateway::take_datagram));
  shared_.loop.spawn(read_from(shared_.site.queries(), &Gateway::take_query));
  co_await may_end_.wait(kGreetingPatience);
  while (nodes_ > 0 || !shared_.links.empty()) {
    may_end_.clear();
    co_await may_end_.wait();
  }
}

Task<> Gateway::read_from(int fd, bool (Gateway::*take_one)()) {
  async::Watch watch(shared_.loop, fd);
  for (;;) {
    std::optional<bool> may_have_more;
    try {
      size_t count = 1;
      while (count < kArrivalsPerTurn && (this->*take_one)()) ++count;
      may_have_more = count == kArrivalsPerTurn;
    } catch (const std::exception& error) {
      std::fprintf(stderr, "dsec-gateway: %s\n", error.what());
    }
    if (!may_have_more) {
      co_await async::sleep_for(kPauseAfterFailure);
    } else if (*may_have_more) {
      co_await async::yield();
    } else {
      co_await watch.wait(async::Ready::to_read);
    }
  }
}

bool Gateway::take_events() {
  filter_.take_events([this](const Filter::Event& event) { take_event(event); });
  return false;
}

void Gateway::take_event(const Filter::Event& event) {
  const std::optional<Ends> ends = ends_of(event.headers);
  const auto link = ends ? link_at(ends->source.address) : nullptr;
  if (!ends || !link || link->index != event.link) return;
  if (event.fate != DSEC_HELD) return take_refusal(*link, *ends, event);
  auto* const earlier = find_flow<TcpFlow>(*link, *ends);
  if (earlier != nullptr && earlier->is_repeated_by(event.headers)) return;
  if (earlier != nullptr) earlier->cut();
  shared_.loop.spawn(Flow::live(std::make_unique<TcpFlow>(shared_, link, *ends, event.headers)));
}

void Gateway::take_refusal(Link& link, const Ends& ends, const Filter::Event& event) const {
  const auto& [address, port] = ends.destination;
  const bool is_carried = ends.protocol != Protocol::other;
  const std::string name = link.names.name_at(address);
  const std::string reason = is_carried ? link.policy.judge(ends.destination, ends.protocol).refusal
                                        : "only TCP and UDP are carried";
  link.refusals.add({name.empty() ? dotted(address) : name, port, name_of(ends.protocol),
                     Refusal::Cause::rules, reason.empty() ? "no rule allowed it yet" : reason});
  if (event.fate != DSEC_DROPPED) return;
  const std::string answer =
      ends.protocol == Protocol::tcp
          ? reset_for(event.headers)
          : unreachable_for(event.headers, is_carried ? Unreachable::port : Unreachable::forbidden);
  if (!answer.empty()) shared_.site.send(answer);
}

bool Gateway::take_connection() {
  sockaddr_in source{};
  sockaddr_in destination{};
  socklen_t size = sizeof source;
  Fd socket(::accept4(shared_.site.connections(), as_sockaddr(source), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && (errno == EAGAIN || errno == ECONNABORTED)) return errno != EAGAIN;
  check(socket.get(), "accept a connection");
  check(::getsockname(socket.get(), as_sockaddr(destination), &size), "name a connection");
  const Ends ends{to_endpoint(source), to_endpoint(destination), Protocol::tcp};
  const auto link = link_at(ends.source.address);
  if (auto* const flow = link ? find_flow<TcpFlow>(*link, ends) : nullptr) {
    flow->take_client(std::move(socket));
  } else {
    const linger reset{.l_onoff = 1};  // It was cut in the middle of its handshake.
    ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }
  return true;
}

bool Gateway::take_datagram() {
  sockaddr_in source{};
  sockaddr_in destination{};
  iovec part{buffer_.data(), buffer_.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof destination)> control{};
  msghdr message{&source, sizeof source, &part, 1, control.data(), control.size()};
  const ssize_t size = ::recvmsg(shared_.site.datagrams(), &message, 0);
  if (size < 0) return errno != EAGAIN;
  const auto link = link_at(to_endpoint(source).address);
  const cmsghdr* const header = CMSG_FIRSTHDR(&message);
  if (!link || header == nullptr) return true;
  std::memcpy(&destination, CMSG_DATA(header), sizeof destination);
  const Ends ends{to_endpoint(source), to_endpoint(destination), Protocol::udp};
  const std::string_view payload(buffer_.data(), size);
  if (auto* const flow = find_flow<UdpFlow>(*link, ends)) {
    flow->send(payload);
  } else {
    auto fresh = std::make_unique<UdpFlow>(shared_, link, ends);
    fresh->send(payload);
    shared_.loop.spawn(Flow::live(std::move(fresh)));
  }
  return true;
}

bool Gateway::take_query() {
  sockaddr_in source{};
  socklen_t source_size = sizeof source;
  const ssize_t size = ::recvfrom(shared_.site.queries(), buffer_.data(), buffer_.size(), 0,
                                  as_sockaddr(source), &source_size);
  if (size < 0) return errno != EAGAIN;
  if (auto link = link_at(to_endpoint(source).address))
    shared_.loop.spawn(answer_query(shared_, std::move(link), to_endpoint(source), buffer_.substr(0, size)));
  return true;
}

Task<> Gateway::wait_for_node(Fd lifeline) {
  async::Watch watch(shared_.loop, lifeline.get());
  while (!wait_readable(lifeline.get(), {})) co_await watch.wait(async::Ready::to_read);
  --nodes_;
  may_end_.set();
}

Reply Gateway::greet(const Request& request, Fd lifeline, Fd data_dir) {
  ++nodes_;
  shared_.data_dir = std::move(data_dir);
  shared_.loop.spawn(wait_for_node(std::move(lifeline)));
  addresses_ = parse_range(request.sandbox_addresses);
  closed_.resize(request.closed.size());
  std::ranges::transform(request.closed, closed_.begin(), parse_range);
  try {
    shared_.proxy = parse_proxy(request.proxy);
  } catch (const Error& error) {  // The node must still be able to take rules back.
    std::fprintf(stderr, "dsec-gateway: keeping the earlier proxy: %s\n", error.what());
  }
  shared_.no_proxy = request.no_proxy;
  shared_.index.set_source({request.pypi_index, request.pypi_ca_file, request.proxy, request.no_proxy});

  Reply reply;
  const std::set<std::string> wanted(request.ids.begin(), request.ids.end());
  for (const auto& [id, link] : std::map(shared_.links)) {
    if (!wanted.contains(id)) {
      unlink(id);
      continue;
    }
    set_grants(*link, link->grants);  // What the node closes may have changed.
    reply.ids.push_back(id);
  }
  return reply;
}

// In turn, so that one is used again as late as can be.
Address Gateway::free_address() {
  const uint64_t count = addresses_.size() - 2;
  for (uint64_t tries = 0; tries < count; ++tries) {
    const Address address = addresses_.first + 1 + addresses_given_++ % count;
    if (!by_address_.contains(address)) return address;
  }
  throw Error(Code::overloaded,
              "every address of the node's network.addresses, " + to_string(addresses_) + ", is in use");
}

const Link& Gateway::begin_link(const Request& request) {
  if (shared_.links.contains(request.id)) unlink(request.id);
  auto link = std::make_shared<Link>();
  link->id = request.id;
  link->address = free_address();
  link->index = ++last_index_;
  set_grants(*link, parse_grants(request.grants));
  shared_.links[link->id] = by_address_[link->address] = link;
  return *link;
}

void Gateway::set_grants(Link& link, std::vector<Grant> grants) {
  Policy policy(grants, closed_);
  filter_.set(link.index, link.address, policy);
  link.grants = std::move(grants);
  link.policy = std::move(policy);
  for (Flow* const flow : flows_of(link)) flow->judge_again();
}

void Gateway::change(const Request& request) {
  take_events();  // They are explained by the rules that they met.
  set_grants(link_of(request.id), parse_grants(request.grants));
}

Reply Gateway::report(const std::string& id) {
  take_events();
  return {.refusals = link_of(id).refusals.to_json()};
}

Reply Gateway::unlink(const std::string& id) {
  Reply reply = report(id);
  const std::shared_ptr<Link> link = shared_.links.at(id);
  filter_.erase(link->index);
  for (Flow* const flow : flows_of(*link)) flow->cut();
  // Its address may soon be another's.
  for (const auto& [other_id, other] : shared_.links) {
    for (Flow* const flow : flows_of(*other)) flow->cut_if_to(id);
  }
  link->policy = {};
  by_address_.erase(link->address);
  shared_.links.erase(link->id);
  may_end_.set();
  return reply;
}

std::shared_ptr<Link> Gateway::link_at(Address address) const {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? nullptr : found->second;
}

Link& Gateway::link_of(const std::string& id) const {
  const auto found = shared_.links.find(id);
  if (found == shared_.links.end())
    throw Error(Code::network_unavailable, "sandbox " + id + " has lost its network");
  return *found->second;
}

}  // namespace dsec::net
