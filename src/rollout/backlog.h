#pragma once

#include <memory>
#include <span>

#include "async/pool.h"
#include "rollout/records.h"
#include "store/objects.h"

namespace dsec::rollout {

// In a cluster, a copy in the shared store of each rollout that has no result yet. From these a new lead goes
// on with the job of one that is lost. They are encrypted, since an environment holds secrets. Calls throw
// Code::store_unavailable.
class Backlog {
 public:
  Backlog(std::shared_ptr<store::Objects> objects, std::string secret)
      : objects_(std::move(objects)), secret_(std::move(secret)) {}

  async::Task<> add(std::span<const Record> records);
  async::Task<> remove(const Record& record);
  async::Task<std::optional<Record>> find(const Record& namesake);
  async::Task<std::vector<Record>> of(const JobName& job);  // Oldest first.

 private:
  std::optional<Record> read(const JobName& job, const std::string& key);

  std::shared_ptr<store::Objects> objects_;
  std::string secret_;
  async::Pool calls_{8};
};

}  // namespace dsec::rollout
