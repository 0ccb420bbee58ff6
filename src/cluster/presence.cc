#include "cluster/presence.h"

#include <spdlog/spdlog.h>

#include "base/clock.h"
#include "base/text.h"

namespace dsec::cluster {
namespace {

constexpr double kRestartSeconds = 300;
constexpr double kRenewalsInLease = 6;
constexpr double kSecondsBetweenTries = 0.5;
constexpr double kSecondsBetweenSightings = 24 * 3600;

}  // namespace

Presence::Presence(Etcd& etcd, Roster& roster, std::optional<Member> node, double lost_after)
    : etcd_(etcd),
      roster_(roster),
      node_(std::move(node)),
      key_(node_ ? kAliveKeys + node_->id : kGatewayKeys + random_hex(8)),
      lost_after_(lost_after),
      thread_([this](const std::stop_token& stop) { keep(stop); }) {}

// The old lease is left to run out, since the key is no longer its own.
void Presence::write(double lease_seconds) {
  const int64_t lease = etcd_.grant_lease(lease_seconds);
  Etcd::Transaction transaction;
  if (node_) {
    Member now = *node_;
    now.seen_at = unix_now();
    transaction.writes.push_back({kNodeKeys + now.id, encode(now)});
  }
  transaction.writes.push_back({key_, "", lease});
  lease_ = 0;
  etcd_.commit(transaction);
  lease_ = lease;
  if (node_) node_->seen_at = unix_now();
}

void Presence::announce() {
  const std::lock_guard lock(mutex_);
  write(lost_after_);
}

void Presence::keep(const std::stop_token& stop) {
  for (double pause = 0; rest(stop, async::from_seconds(pause));) {
    try {
      const std::lock_guard lock(mutex_);
      const bool is_due = node_ && unix_now() > node_->seen_at + kSecondsBetweenSightings;
      if (lease_ == 0 || is_due || !etcd_.renew_lease(lease_)) write(lost_after_);
      pause = lost_after_ / kRenewalsInLease;
    } catch (const std::exception&) {
      roster_.doubt();  // A watch alone can't tell a network that has gone from one that is quiet.
      pause = kSecondsBetweenTries;
    }
  }
}

void Presence::stop_keeping() {
  thread_.request_stop();
  thread_.join();
}

void Presence::step_out() try {
  stop_keeping();
  const std::lock_guard lock(mutex_);
  write(std::max(kRestartSeconds, lost_after_));
} catch (const std::exception& error) {
  spdlog::warn("the cluster will wait only {} s for this node: {}", lost_after_, error.what());
}

void Presence::leave() try {
  stop_keeping();
  Etcd::Transaction transaction{.writes = {{key_}}};
  if (node_) transaction.writes.push_back({kNodeKeys + node_->id});
  if (node_ && node_->is_in_burst_pool()) transaction.writes.push_back({kDrainingKeys + node_->id});
  etcd_.commit(transaction);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its lease runs out.
}

}  // namespace dsec::cluster
