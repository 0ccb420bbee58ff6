#pragma once

#include "cluster/watcher.h"
#include "member/common.h"

namespace dsec::member {

// A node's own placement, for a sandbox that it gives away and for the rollouts of a job that it leads. It
// watches the cluster only while it is used.
class Scout {
 public:
  struct Choice {
    std::string node;
    std::shared_ptr<void> ticket;  // It counts there for as long as this lives, and until the next report.
  };

  explicit Scout(Common& common) : common_(common) {}

  // Of this node's pool, and not in `avoided`. Null if none takes work just now. Throws Code::unsupported if
  // none ever could.
  async::Task<std::optional<Choice>> choose(cluster::Wish wish, const std::set<std::string>& avoided);

  async::Task<std::optional<std::string>> node_of_named(
      const node::Record& asker);  // Of a peer in its rules.

 private:
  async::Task<std::shared_ptr<cluster::Watcher>> watch();
  async::Task<> stop_when_unused(std::shared_ptr<cluster::Watcher> watcher);
  static async::Task<> run(std::shared_ptr<cluster::Watcher> watcher);

  Common& common_;
  cluster::Placement placement_;
  std::shared_ptr<cluster::Watcher> watcher_;
  bool has_looked_ = false;
  async::Clock::time_point used_at_;
};

}  // namespace dsec::member
