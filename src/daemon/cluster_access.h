#pragma once

#include <functional>

#include "async/tls.h"
#include "cluster/etcd.h"
#include "daemon/config.h"

namespace dsec::daemon {

// The ways to a cluster's other members, for either role.
struct ClusterAccess {
  explicit ClusterAccess(const cluster::Settings& settings);  // Throws BadConfig.

  // Calls `join` until etcd answers, or only once if it `may_go_without`. False if etcd never did. Throws
  // BadConfig if it can't join.
  static bool keep_trying(const std::function<void()>& join, int stop_signals, bool may_go_without);

  async::TlsContext tls;
  cluster::Etcd etcd;
};

}  // namespace dsec::daemon
