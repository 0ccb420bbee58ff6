#include "node/network/sandbox_link.h"

#include <spdlog/spdlog.h>

#include "node/agent_call.h"

namespace dsec::node {
namespace {

using async::Clock;
using async::Task;
using Action = net::Request::Action;

constexpr std::chrono::seconds kAgentPatience(30);
constexpr std::chrono::seconds kTimeToNotice(1);

}  // namespace

Task<Fd> SandboxLink::borrow_namespace(const backend::Instance& instance) {
  AgentCall call(services_.loop, instance, kAgentPatience);
  co_await call.send(wire::Type::keep_network);
  const auto reply = co_await call.receive();
  if (!reply) throw Error(Code::sandbox_lost, "the sandbox's agent did not answer");
  if (reply->type == wire::Type::failure) throw wire::decode_failure(reply->payload);
  co_return instance.open_agents_descriptor(wire::decode<wire::KeptNetwork>(reply->payload).descriptor);
}

Task<> SandboxLink::apply(const backend::Instance& instance, const Record& record, const Network& wanted) {
  net::Request request{.action = Action::change, .id = id_, .grants = record.with_own_grants(wanted.grants)};
  if (is_up()) {
    co_await services_.gateway.ask(request);
    co_return;
  }
  const uint64_t generation = co_await services_.gateway.ensure();
  const Fd network = co_await borrow_namespace(instance);
  request.action = Action::link;
  try {
    co_await services_.gateway.ask(request, network.get());
  } catch (const Error& error) {
    if (error.code() != Code::unreadable_data || record.rollout.empty()) throw;
    throw Error(
        Code::missing_feature,
        "dsec-gateway is of a release without rollouts; restart the node when no sandbox has a network");
  }
  hand_on(instance);
  if (generation_ != 0) note_loss();
  generation_ = generation;
  if (lost_at_) past_outages_.emplace_back(*std::exchange(lost_at_, std::nullopt), Clock::now());
}

void SandboxLink::hand_on(const backend::Instance& instance) const {
  try {
    if (instance.has_own_kernel()) wire::send(instance.connect().get(), wire::Type::follow_link);
  } catch (const Error& error) {
    spdlog::warn("{} has no network: {}", id_, error.what());
  }
}

void SandboxLink::take_over(bool is_still_linked) {
  generation_ = is_still_linked ? services_.gateway.generation() : UINT64_MAX;
  if (!is_still_linked) lost_at_ = Time();
}

void SandboxLink::note_loss() {
  if (!is_up()) lost_at_ = lost_at_.value_or(Clock::now() - kTimeToNotice);
}

void SandboxLink::check(const wire::Exit& exit) const {
  if (exit.exit_code == 0) return;
  check_between(Time(std::chrono::microseconds(exit.began_us)),
                Time(std::chrono::microseconds(exit.ended_us)));
}

void SandboxLink::check_since(Time began) const { check_between(began, Clock::now()); }

void SandboxLink::check_between(Time began, Time ended) const {
  if (generation_ == 0) return;
  const bool met_this_outage = !is_up() && ended >= lost_at_.value_or(Clock::now() - kTimeToNotice);
  const auto was_met = [&](const auto& outage) { return ended >= outage.first && began <= outage.second; };
  if (!met_this_outage && std::ranges::none_of(past_outages_, was_met)) return;
  throw Error(Code::network_unavailable,
              "the command failed while dsec-gateway, which carries its traffic, was down");
}

Task<std::string> SandboxLink::refusals() {
  if (generation_ == 0) co_return kNoRefusals;
  const auto turn = co_await turns_.enter();
  const net::Request request{.action = Action::report, .id = id_};
  const net::Reply reply = co_await services_.gateway.ask(request);
  co_return reply.refusals;
}

Task<std::string> SandboxLink::remove() {
  const auto turn = co_await turns_.enter();
  net::Reply reply{.refusals = kNoRefusals};
  try {
    const net::Request request{.action = Action::unlink, .id = id_};
    if (is_up()) reply = co_await services_.gateway.ask(request);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the gateway has died, or the next node's greeting
                            // will do.
  }
  co_return reply.refusals;
}

}  // namespace dsec::node
