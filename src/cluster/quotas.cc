#include "cluster/quotas.h"

namespace dsec::cluster {
namespace {

constexpr int64_t kPartsOfQuota = 10;

}  // namespace

Claim::Claim(Quotas& quotas, const iam::Ledger::Account& account, const iam::Amounts& need)
    : quotas_(quotas),
      keys_(quotas.keys_with_quota(account.owner)),
      need_(need),
      charge_(quotas.ledger_.force(account, need)) {
  for (const std::string& key : keys_) iam::add(quotas_.claimed_[key], need_);
}

Claim::~Claim() {
  for (const std::string& key : keys_) {
    iam::Amounts& claimed = quotas_.claimed_[key];
    iam::add(claimed, need_, -1);
    if (claimed == iam::Amounts{}) quotas_.claimed_.erase(key);
  }
}

// Every node counts the whole store for itself.
iam::Amounts Quotas::quota_at(const std::string& key) const {
  iam::Amounts quota = iam::kNoQuota;
  if (key.find('@') == std::string::npos) {
    if (const auto* const project = directory_.all<iam::Project>().find(key)) quota = project->quota;
  } else if (const auto* const principal = directory_.all<iam::Principal>().find(iam::home_of(key), key)) {
    quota = principal->quota;
  }
  quota[iam::kStoredBytes] = iam::kUnlimited;
  return quota;
}

std::vector<std::string> Quotas::keys_with_quota(const iam::Owner& owner) const {
  std::vector<std::string> keys = iam::lineage_of(owner.project);
  keys.insert(keys.end(), owner.principals.begin(), owner.principals.end());
  std::erase_if(keys, [this](const std::string& key) { return quota_at(key) == iam::kNoQuota; });
  return keys;
}

bool Quotas::binds(const iam::Owner& owner) const { return !keys_with_quota(owner).empty(); }

bool Quotas::is_within_share(const iam::Owner& owner, const iam::Amounts& need, size_t gateways) const {
  if (gateways <= 1) return true;
  return std::ranges::all_of(keys_with_quota(owner), [&](const std::string& key) {
    const auto claimed = claimed_.find(key);
    if (claimed == claimed_.end()) return true;
    const iam::Amounts quota = quota_at(key);
    return std::ranges::all_of(iam::kResources, [&](const iam::ResourceKind& kind) {
      const int64_t share = quota[kind.resource] / (kPartsOfQuota * static_cast<int64_t>(gateways - 1));
      return need[kind.resource] == 0 || claimed->second[kind.resource] + need[kind.resource] <= share;
    });
  });
}

void Quotas::take_report(const Peer& peer) {
  std::map<iam::Ledger::Account, iam::Ledger::Charge> now;
  auto& before = holdings_[peer.member.id];
  for (const auto& [account, amounts] : peer.report.accounts) {
    auto known = before.extract(account);
    if (known && known.mapped()->amounts() != amounts) known.mapped()->force(amounts);
    known ? void(now.insert(std::move(known))) : void(now.emplace(account, ledger_.force(account, amounts)));
  }
  before = std::move(now);
}

iam::Ledger::Totals Quotas::in_use_beside(const std::string& node) const {
  iam::Ledger::Totals totals = bound_totals_;
  const auto own = holdings_.find(node);
  if (totals.empty() || own == holdings_.end()) return totals;
  for (const auto& [account, charge] : own->second) {
    for (const std::string& key : keys_with_quota(account.owner))
      iam::add(totals[key], charge->amounts(), -1);
  }
  return totals;
}

void Quotas::begin_round() {
  bound_totals_.clear();
  for (const auto& [key, amounts] : ledger_.totals()) {
    if (quota_at(key) != iam::kNoQuota) bound_totals_.emplace(key, amounts);
  }
}

}  // namespace dsec::cluster
