#include "net/policy.h"

#include <fmt/format.h>

#include <algorithm>

namespace dsec::net {
namespace {

using Kind = Grant::Kind;
using Effect = Policy::Row::Effect;

constexpr const char* kNoRule = "no rule allows it";

bool is_about_addresses(const Grant& grant) {
  return grant.kind == Kind::everything || grant.kind == Kind::addresses;
}

Range range_of(const Grant& grant) {
  return grant.kind == Kind::addresses ? parse_range(grant.subject) : Range();
}

bool is_private(const Range& range) {
  return std::ranges::any_of(kPrivateRanges, [&](const Range& whole) { return whole.contains(range); });
}

bool names(const Grant& grant, const std::string& name) {
  // Such a name is never public, and is mostly a service for which the rule is missing.
  if (grant.kind == Kind::everything && grant.allows && name.ends_with(".internal")) return false;
  return grant.kind != Kind::addresses && grant.kind != Kind::hidden && name_matches(grant.subject, name);
}

std::string forbidden_by(const Grant& grant) { return fmt::format("the rule '{}' forbids it", grant.key); }

// Of several that allow a name, the one that reaches furthest decides how it is reached.
int reach_of(const Grant& grant) {
  if (grant.kind == Kind::node) return 4;
  if (grant.kind == Kind::service || grant.kind == Kind::sandbox || grant.kind == Kind::index) return 3;
  if (grant.kind == Kind::mirror) return 2;
  return needs_naming(grant) ? 0 : 1;
}

}  // namespace

bool needs_naming(const Grant& grant) {
  return (grant.kind == Kind::domain || grant.kind == Kind::mirror) && grant.ports.protocol == Protocol::any;
}

Policy::Policy(std::vector<Grant> grants, const std::vector<Range>& closed_by_node)
    : grants_(std::move(grants)) {
  const auto add_rules = [&](Effect effect, const auto& is_wanted) {
    for (size_t index = 0; index < grants_.size(); ++index) {
      const Grant& grant = grants_[index];
      if (is_about_addresses(grant) && grant.allows == (effect == Effect::opens) &&
          is_wanted(range_of(grant)))
        rows_.push_back({range_of(grant), grant.ports, effect, index});
    }
  };
  add_rules(Effect::forbids, [](const Range&) { return true; });
  for (const auto& [range, what] : kClosedRanges) rows_.push_back({range, {}, Effect::closes, 0, what});
  for (const Range& range : closed_by_node)
    rows_.push_back({range, {}, Effect::closes, 0, "in the node's closed list"});
  add_rules(Effect::opens, is_private);
  for (const Range& range : kPrivateRanges) rows_.push_back({range, {}, Effect::hides});
  add_rules(Effect::opens, std::not_fn(is_private));
}

const Policy::Row* Policy::find_row(const Endpoint& address, Protocol protocol) const {
  const auto found = std::ranges::find_if(rows_, [&](const Row& row) {
    return row.range.contains(address.address) && row.ports.covers(address.port, protocol);
  });
  return found == rows_.end() ? nullptr : &*found;
}

Policy::Verdict Policy::verdict_of(const Row& row) const {
  if (row.effect == Effect::opens) return {&grants_[row.grant]};
  if (row.effect == Effect::forbids) return {nullptr, forbidden_by(grants_[row.grant])};
  if (row.effect == Effect::closes) return {nullptr, fmt::format("the address is {}", row.what)};
  return {nullptr, "the address is private, and no rule within " + to_string(row.range) + " allows it"};
}

Policy::Verdict Policy::judge(const Endpoint& address, Protocol protocol) const {
  const Row* const row = find_row(address, protocol);
  return row == nullptr ? Verdict{nullptr, kNoRule} : verdict_of(*row);
}

Policy::Verdict Policy::judge_resolved(const Grant& grant, const Endpoint& address, Protocol protocol) const {
  const Row* const row = find_row(address, protocol);
  // The node's owner chose a mirror's name, and a company's own is mostly at a private address.
  if (row == nullptr || row->effect == Effect::opens ||
      (row->effect == Effect::hides && grant.kind == Kind::mirror))
    return {&grant};
  return verdict_of(*row);
}

const Grant* Policy::find_denial(const std::string& name,
                                 const std::function<bool(const Ports&)>& fits) const {
  const auto is_nodes = [&](const Grant& grant) { return grant.kind == Kind::node && grant.subject == name; };
  if (std::ranges::any_of(grants_, is_nodes)) return nullptr;
  const auto found = std::ranges::find_if(
      grants_, [&](const Grant& grant) { return !grant.allows && fits(grant.ports) && names(grant, name); });
  return found == grants_.end() ? nullptr : &*found;
}

const Grant* Policy::best_allowance(const std::string& name,
                                    const std::function<bool(const Ports&)>& fits) const {
  const Grant* best = nullptr;
  for (const Grant& grant : grants_) {
    if (grant.allows && fits(grant.ports) && names(grant, name) &&
        (best == nullptr || reach_of(grant) > reach_of(*best)))
      best = &grant;
  }
  return best;
}

Policy::Verdict Policy::judge(const std::string& name, uint16_t port, Protocol protocol) const {
  if (std::string refusal = forbiddance(name, port, protocol); !refusal.empty())
    return {nullptr, std::move(refusal)};
  const Grant* const grant =
      best_allowance(name, [&](const Ports& ports) { return ports.covers(port, protocol); });
  if (grant == nullptr) return {nullptr, kNoRule};
  // A sandbox has two names.
  const auto denial = std::ranges::find_if(grants_, [&](const Grant& other) {
    return !other.allows && other.kind == Kind::sandbox && other.place == grant->place &&
           other.ports.covers(port, protocol);
  });
  if (denial != grants_.end()) return {nullptr, forbidden_by(*denial)};
  if (protocol == Protocol::udp && needs_naming(*grant))
    return {nullptr, "UDP names no host, so it needs a rule that ends in /udp"};
  return {grant};
}

Policy::Verdict Policy::judge_lookup(const std::string& name) const {
  if (const Grant* const denial = find_denial(name, [](const Ports& ports) { return ports == Ports(); }))
    return {nullptr, forbidden_by(*denial)};
  const Grant* const grant = best_allowance(name, [](const Ports&) { return true; });
  return grant == nullptr ? Verdict{nullptr, kNoRule} : Verdict{grant};
}

std::string Policy::forbiddance(const std::string& name, uint16_t port, Protocol protocol) const {
  const Grant* const denial =
      find_denial(name, [&](const Ports& ports) { return ports.covers(port, protocol); });
  return denial == nullptr ? "" : forbidden_by(*denial);
}

bool Policy::forbids_names() const {
  return std::ranges::any_of(grants_, [](const Grant& grant) {
    return !grant.allows && (grant.kind == Kind::domain || grant.kind == Kind::mirror);
  });
}

}  // namespace dsec::net
