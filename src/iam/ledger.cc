#include "iam/ledger.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace dsec::iam {
namespace {

// What others use of a quota above is theirs to know, so only an owner's own use is told.
Error exhausted(const std::string& whose, const ResourceKind& kind, int64_t limit,
                std::optional<int64_t> used, int64_t need) {
  std::string text =
      fmt::format("the quota of {} has no room: {} is {}", whose, kind.quota_name(), kind.show(limit));
  if (need <= limit) text += used ? ", " + kind.show(*used) + " in use" : ", shared with others";
  if (need > 1 || kind.parts > 1) text += ", and this needs " + kind.show(need);
  if (kind.resource == kMemory) text += "; work counts with its whole memory limit";
  if (kind.resource == kStoredBytes && need > 1) text += "; an image counts with the layers of its base";
  return {Code::quota_exceeded, text};
}

template <typename Map>
void add_to(Map& totals, const typename Map::key_type& key, const Amounts& difference) {
  Amounts& total = totals[key];
  add(total, difference);
  if (total == Amounts{}) totals.erase(key);
}

}  // namespace

struct Ledger::Waiter {
  const Account& account;
  const Amounts& need;
  async::Event decided;
  Charge charge;
  std::optional<Error> error;
};

void Ledger::Holding::resize(const Amounts& amounts) {
  Amounts more = amounts;
  add(more, amounts_, -1);
  ledger_.require_room(account_.owner, more);
  force(amounts);
}

void Ledger::Holding::force(const Amounts& amounts) {
  Amounts difference = amounts;
  add(difference, std::exchange(amounts_, amounts), -1);
  ledger_.book(account_, difference);
  if (std::ranges::min(difference) < 0) ledger_.serve_waiters();
}

void Ledger::book(const Account& account, const Amounts& difference) {
  add_to(accounts_, account, difference);
  for (const std::string& path : lineage_of(account.owner.project)) add_to(totals_, path, difference);
  for (const std::string& id : account.owner.principals) add_to(totals_, id, difference);
}

std::optional<Error> Ledger::find_refusal(const Owner& owner, const Amounts& need, bool counts_use) const {
  const auto is_closed = [&](const std::string& closed) { return is_within(owner.project, closed); };
  if (directory_.all<Project>().find(owner.project) == nullptr || std::ranges::any_of(closed_, is_closed))
    return Error(Code::not_found, "the project " + quote(owner.project) + " has been removed");

  std::optional<Error> refusal;
  const auto check = [&](const char* title, const std::string& key, const Amounts& quota, bool is_own) {
    if (quota == kNoQuota) return;
    Amounts total{};
    for (const Totals* const totals : {&totals_, &elsewhere_}) {
      if (const auto found = totals->find(key); counts_use && found != totals->end())
        add(total, found->second);
    }
    for (const ResourceKind& kind : kResources) {
      const Resource resource = kind.resource;
      const int64_t used = total[resource];
      if (refusal || need[resource] <= 0 || need[resource] <= quota[resource] - used) continue;
      refusal = exhausted(title + quote(shown(key)), kind, quota[resource],
                          is_own ? std::optional(used) : std::nullopt, need[resource]);
    }
  };
  for (const std::string& path : lineage_of(owner.project))
    check("the project ", path, directory_.project(path).quota, path == owner.project);
  for (const std::string& id : owner.principals) {
    const bool is_own = id == owner.principals.front();
    if (const Principal* const principal = directory_.all<Principal>().find(home_of(id), id))
      check(is_own ? "the principal " : "this token's giver ", id, principal->quota, is_own);
  }
  return refusal;
}

void Ledger::require_room(const Owner& owner, const Amounts& need) const {
  if (const std::optional<Error> refusal = find_refusal(owner, need, true)) throw Error(*refusal);
}

Ledger::Charge Ledger::force(const Account& account, const Amounts& need) {
  auto charge = std::make_shared<Holding>(*this, account);
  charge->force(need);
  return charge;
}

Ledger::Charge Ledger::charge(const Account& account, const Amounts& need) {
  require_room(account.owner, need);
  return force(account, need);
}

Ledger::Charge Ledger::try_charge(const Account& account, const Amounts& need) {
  return waiters_.contains(account.owner) || find_refusal(account.owner, need, true) ? nullptr
                                                                                     : force(account, need);
}

async::Task<Ledger::Charge> Ledger::await_room(const Account& account, const Amounts& need,
                                               async::Cancellation& cancellation) {
  if (const std::optional<Error> refusal = find_refusal(account.owner, need, false)) throw Error(*refusal);
  Waiter waiter{account, need};
  std::list<Waiter*>& line = waiters_[account.owner];
  const auto place = line.insert(line.end(), &waiter);
  serve_waiters();
  const async::Cancellation::Hook hook(cancellation, [&] {
    if (waiter.decided.is_set()) return;
    line.erase(place);
    waiter.decided.set();
    serve_waiters();
  });
  co_await waiter.decided.wait();
  if (waiter.error) throw Error(*waiter.error);
  co_return std::move(waiter.charge);
}

void Ledger::serve_waiters() {
  for (auto& [owner, line] : waiters_) {
    for (; !line.empty(); line.pop_front()) {
      Waiter& waiter = *line.front();
      waiter.error = find_refusal(owner, waiter.need, false);
      if (!waiter.error && find_refusal(owner, waiter.need, true)) break;
      if (!waiter.error) waiter.charge = force(waiter.account, waiter.need);
      waiter.decided.set();
    }
  }
  std::erase_if(waiters_, [](const auto& item) { return item.second.empty(); });
}

void Ledger::count_elsewhere(Totals totals) {
  elsewhere_ = std::move(totals);
  has_counted_elsewhere_ = true;
  serve_waiters();
}

Ledger::Closure Ledger::close(const std::string& project) {
  const auto place = closed_.insert(closed_.end(), project);
  serve_waiters();
  return {nullptr, [this, place](void* /*nothing*/) { closed_.erase(place); }};
}

Ledger::Usage Ledger::usage_within(const std::string& project) const {
  Usage usage{.projects = {{project, {}}}};
  for (auto at = accounts_.lower_bound({{project}});
       at != accounts_.end() && at->first.owner.project.starts_with(project); ++at) {
    const auto& [account, amounts] = *at;
    const Owner& owner = account.owner;
    if (!is_within(owner.project, project)) continue;
    for (const std::string& path : lineage_of(owner.project)) {
      if (is_within(path, project)) add(usage.projects[path], amounts);
    }
    const std::string actor = actor_of(owner.principals);
    add(usage.principals[actor], amounts);
    add(usage.charged[actor], amounts);
    for (const std::string& id : owner.principals) {
      if (id != actor && is_within(home_of(id), project)) add(usage.charged[id], amounts);
    }
    if (account.job) add(usage.jobs[{owner.project, *account.job}], amounts);
  }
  return usage;
}

}  // namespace dsec::iam
