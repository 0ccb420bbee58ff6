#pragma once

#include <list>
#include <map>
#include <set>
#include <thread>

#include "async/event.h"
#include "async/loop.h"
#include "async/pool.h"
#include "cluster/etcd.h"
#include "cluster/member.h"
#include "iam/directory.h"

namespace dsec::cluster {

// This process's copy of what etcd has, which a thread keeps current. While etcd is away the last one
// stands. It lives on the loop's thread.
class Roster {
 public:
  // While one lives, its function is called after each change of the members.
  using Subscription = std::shared_ptr<void>;

  // `follow` must apply a change to `directory`. With an empty `cluster_id`, it takes the first that it sees.
  Roster(async::Loop& loop, Etcd& etcd, std::string cluster_id, const iam::Directory& directory,
         std::function<void(iam::Change)> follow);
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  const std::map<std::string, Member, std::less<>>& members() const { return members_; }
  const Member* find(std::string_view node) const;
  bool is_draining(const std::string& node) const { return draining_.contains(node); }
  size_t gateways() const { return gateways_.size(); }

  const std::map<std::string, std::string, std::less<>>& moved() const { return moved_; }  // To which node.
  std::string_view node_of(std::string_view sandbox) const;

  bool is_current() const { return is_current_; }
  uint64_t listings() const { return listings_; }  // How often it has been read anew.
  int64_t revision() const { return revision_; }
  int64_t records_version() const { return records_version_; }

  // Waits for a revision in which one of the cluster's keys was written. False if the time ran out.
  async::Task<bool> reach(int64_t revision, async::Duration patience);
  async::Task<bool> await_current(async::Duration patience);

  // These throw Code::unavailable. The first returns once the last write of that key is here.
  async::Task<> catch_up_with(const std::string& key);
  async::Task<bool> commit(const Etcd::Transaction& transaction);  // And waits until that is here.

  void doubt() { is_doubted_ = true; }  // Has it read anew. Safe across threads.
  Subscription subscribe(std::function<void()> on_change);

  async::Pool& calls() { return calls_; }  // For others' calls to etcd.

 private:
  void follow_etcd(const std::stop_token& stop);
  void require_own_cluster(const Etcd::Pair* format);
  void replace(const Etcd::Listing& listing);
  void update(const std::vector<Etcd::Pair>& changes);
  bool take(const Etcd::Pair& pair, iam::Change& change);  // True if it is about a member.
  void announce(bool have_members_changed);
  async::Task<> require_revision(int64_t revision);

  async::Loop& loop_;
  Etcd& etcd_;
  std::string cluster_id_;  // The thread's.
  const iam::Directory& directory_;
  std::function<void(iam::Change)> follow_;

  std::map<std::string, Member, std::less<>> members_;
  std::set<std::string> draining_;  // A node that has left may come back, and is drained then too.
  std::set<std::string> gateways_;
  std::map<std::string, std::string, std::less<>> moved_;
  std::string founding_;
  uint64_t listings_ = 0;
  int64_t revision_ = 0;
  int64_t records_version_ = 0;
  bool is_current_ = false;
  std::atomic<bool> is_doubted_ = false;
  async::Event has_changed_;
  std::list<std::function<void()>> subscribers_;
  async::Pool calls_{4};
  std::jthread thread_;
};

// Sleeps on a thread that may be asked to stop. False if it was.
bool rest(const std::stop_token& stop, async::Duration time);

}  // namespace dsec::cluster
