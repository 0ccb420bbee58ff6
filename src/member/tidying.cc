#include "member/tidying.h"

#include <spdlog/spdlog.h>

namespace dsec::member {
namespace {

using async::Task;
using cluster::Etcd;

constexpr std::chrono::minutes kBetweenTidyings(10);
constexpr std::chrono::seconds kBetweenLooksAtRoster(2);
constexpr double kForwardedAfterEnd = 24 * 3600;
constexpr double kLostNodeIsKept = 30 * 24 * 3600;

Task<> forward_own(Common& common, const Mover& mover) {
  std::vector<std::string> ids;
  for (const auto& [id, sandbox] : common.parts.node.live()) {
    if (cluster::birth_node_of(id) != common.self.id && !mover.is_moving(id)) ids.push_back(id);
  }
  for (const std::string& id : ids) {
    const Etcd::Transaction if_missing{.unchanged = {{cluster::kMovedKeys + id, 0}},
                                       .writes = {{cluster::kMovedKeys + id, common.self.id}}};
    co_await common.roster.commit(if_missing);
  }
}

Task<> stop_forwarding_ended(Common& common, const Mover& mover, bool is_first_node) {
  std::vector<std::string> ids;
  for (const auto& [id, node] : common.roster.moved()) {
    const bool is_own = node == common.self.id && !common.parts.node.find_live(id) && !mover.is_moving(id);
    if (is_own || (is_first_node && common.roster.find(node) == nullptr)) ids.push_back(id);
  }
  node::Services& services = common.parts.services;
  Etcd::Transaction transaction;
  co_await services.lookups.run([&] {
    for (const std::string& id : ids) {
      const std::optional<node::Record> record = services.records.find(id);
      const bool is_needed = record && (!record->end || record->end->at + kForwardedAfterEnd > unix_now());
      if (!is_needed && transaction.writes.size() < Etcd::Transaction::kMostWrites)
        transaction.writes.push_back({cluster::kMovedKeys + id});
    }
  });
  if (!transaction.writes.empty()) co_await common.roster.commit(transaction);
}

Task<> forget_long_lost(Common& common) {
  std::vector<Etcd::Transaction> transactions;
  for (const auto& [id, member] : common.roster.members()) {
    if (!member.is_present() && member.seen_at + kLostNodeIsKept < unix_now())
      transactions.push_back(forgetting(id));
  }
  for (const Etcd::Transaction& transaction : transactions) co_await common.roster.commit(transaction);
}

}  // namespace

Etcd::Transaction forgetting(const std::string& node) {
  return {.unchanged = {{cluster::kAliveKeys + node, 0}},
          .writes = {{cluster::kNodeKeys + node}, {cluster::kDrainingKeys + node}}};
}

Task<> keep_etcd_tidy(Common& common, const Mover& mover) {
  uint64_t listings = 0;
  for (async::Clock::time_point due; !common.is_stopping.is_set();) {
    co_await common.is_stopping.wait(kBetweenLooksAtRoster);
    const bool is_read_anew = listings != common.roster.listings();
    if (!common.roster.is_current() || (!is_read_anew && async::Clock::now() < due)) continue;
    due = async::Clock::now() + kBetweenTidyings;
    try {
      const auto& members = common.roster.members();
      const auto first =
          std::ranges::find_if(members, [](const auto& item) { return item.second.is_present(); });
      const bool is_first_node = first != members.end() && first->first == common.self.id;
      const uint64_t seen = common.roster.listings();
      if (is_read_anew) co_await forward_own(common, mover);
      listings = seen;
      co_await stop_forwarding_ended(common, mover, is_first_node);
      if (is_first_node) co_await forget_long_lost(common);
    } catch (const std::exception& error) {
      spdlog::warn("etcd is tidied later: {}", error.what());
    }
  }
}

}  // namespace dsec::member
