#pragma once

#include "cluster/link.h"
#include "cluster/report.h"

namespace dsec::cluster {

class Claim;

// What one watcher knows of a node.
struct Peer {
  Member member;
  uint64_t hash = 0;  // Of its id.
  std::shared_ptr<Link> link;
  Report report;

  bool has_reported = false;
  bool is_heard = false;  // It answers polls, and in time.
  bool is_lost = false;
  size_t calls = 0;  // In progress through this gateway, and for no sandbox.

  // By ticket, the creations that were sent there and that its report doesn't have. Each has a claim on a
  // quota, or null.
  std::map<uint64_t, std::shared_ptr<Claim>> unreported;

  bool takes_work() const { return is_heard && member.is_present() && !member.is_draining; }
  const char* state() const {
    if (is_lost) return "lost";
    if (!is_heard || !member.is_present()) return "unreachable";
    return member.is_draining ? "draining" : "ready";
  }
  int64_t sandboxes() const { return report.sandboxes + std::ssize(unreported); }

  double use() const;   // Of whatever it has the least left of. 1 is full.
  double load() const;  // To compare nodes by. Unlike use(), it grows with every sandbox.

  // Whether it has sandboxes in or under that project, or else of just that job. The first goes by its last
  // report, and the second also counts what another gateway may have placed since.
  bool is_known_to_hold(const std::string& project, const std::optional<std::string>& job) const;
  bool may_hold(const std::string& project, const std::optional<std::string>& job) const;
};

using Peers = std::vector<std::shared_ptr<Peer>>;

}  // namespace dsec::cluster
