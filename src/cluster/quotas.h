#pragma once

#include "cluster/peer.h"

namespace dsec::cluster {

class Quotas;

// A creation's part of its owner's quotas, from the gateway's consent until a node's report has it.
class Claim {
 public:
  Claim(Quotas& quotas, const iam::Ledger::Account& account, const iam::Amounts& need);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  void note_reported() { charge_.reset(); }  // It still counts against the gateway's share.

 private:
  Quotas& quotas_;
  std::vector<std::string> keys_;
  iam::Amounts need_;
  iam::Ledger::Charge charge_;
};

// What the whole cluster has in use, as one gateway knows it. It lives on the loop's thread.
//
// Gateways don't see each other's creations until the nodes report them. So each admits only its share of a
// tenth of a quota between two rounds of reports, and together they pass that by no more than the tenth.
class Quotas {
 public:
  explicit Quotas(const iam::Directory& directory) : directory_(directory), ledger_(directory) {}

  const iam::Ledger& ledger() const { return ledger_; }
  bool binds(const iam::Owner& owner) const;  // By anything but stored bytes.

  bool is_within_share(const iam::Owner& owner, const iam::Amounts& need, size_t gateways) const;

  void take_report(const Peer& peer);
  void forget(const std::string& node) { holdings_.erase(node); }

  // Of those that have a quota, as of the round's beginning, which must be now.
  void begin_round();
  iam::Ledger::Totals in_use_beside(const std::string& node) const;

 private:
  friend class Claim;

  iam::Amounts quota_at(const std::string& key) const;
  std::vector<std::string> keys_with_quota(const iam::Owner& owner) const;

  const iam::Directory& directory_;
  iam::Ledger ledger_;
  std::map<std::string, std::map<iam::Ledger::Account, iam::Ledger::Charge>> holdings_;  // By node.
  iam::Ledger::Totals claimed_;
  iam::Ledger::Totals bound_totals_;
};

}  // namespace dsec::cluster
