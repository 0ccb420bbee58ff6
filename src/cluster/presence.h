#pragma once

#include <mutex>

#include "cluster/roster.h"

namespace dsec::cluster {

// Keeps the key in etcd that says that this process is there. A thread renews its lease, and writes it again
// once that has run out. Its calls block, and are safe across threads.
class Presence {
 public:
  // For a node; with null, for a gateway.
  Presence(Etcd& etcd, Roster& roster, std::optional<Member> node, double lost_after);

  // Gives the key a new revision, which fails every transaction that counted on the last.
  void announce();

  // Neither throws, and both are the last call. After the first a node counts as there for some minutes more.
  void step_out();
  void leave();

 private:
  void keep(const std::stop_token& stop);
  void write(double lease_seconds);
  void stop_keeping();

  Etcd& etcd_;
  Roster& roster_;
  std::optional<Member> node_;
  std::string key_;
  double lost_after_;
  std::mutex mutex_;
  int64_t lease_ = 0;
  std::jthread thread_;
};

}  // namespace dsec::cluster
