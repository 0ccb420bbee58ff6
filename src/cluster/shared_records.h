#pragma once

#include "cluster/roster.h"
#include "iam/service.h"

namespace dsec::cluster {

// Projects, policies and tokens in etcd. Every change is made on condition that none came since its plan.
class SharedRecords : public iam::Authority {
 public:
  explicit SharedRecords(Roster& roster) : roster_(roster) {}

  async::Task<int64_t> catch_up() override;
  async::Task<bool> write(const iam::Change& change, int64_t version) override;

 private:
  Roster& roster_;
};

// One transaction, unless it has thousands of records. Then what takes rights away comes first, and projects
// go last, so that a change which is cut short is safe, and can be repeated.
std::vector<Etcd::Transaction> transactions_for(const iam::Change& change);

}  // namespace dsec::cluster
