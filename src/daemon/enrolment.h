#pragma once

#include "daemon/cluster_access.h"
#include "daemon/data_directory.h"
#include "daemon/tcp_listener.h"
#include "member/membership.h"

namespace dsec::daemon {

// What `dsec node` does beyond `dsec serve` before it adopts its sandboxes. It throws BadConfig.
class Enrolment {
 public:
  explicit Enrolment(const Config& config);

  // Null if it was told to stop while it waited for etcd. One that has joined before doesn't wait.
  std::optional<member::Joined> join(DataDirectory& data, uint64_t open_files, int stop_signals);

  ClusterAccess access;
  TcpListener link;

 private:
  cluster::Member describe(const DataDirectory& data, uint64_t open_files) const;

  const Config& config_;
};

}  // namespace dsec::daemon
