#pragma once

#include "cluster/placement.h"
#include "cluster/questions.h"
#include "cluster/quotas.h"
#include "cluster/roster.h"

namespace dsec::cluster {

// Polls every node for its health and load, in rounds. Nothing of it lasts: a new one knows as much after one
// round. It lives on the loop's thread.
class Watcher {
 public:
  // A creation on its way to a node, which counts there from now on.
  class Ticket {
   public:
    Ticket(Watcher& watcher, std::shared_ptr<Peer> peer, std::shared_ptr<Claim> claim);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();  // The node's next report has whatever came of it.

    uint64_t number() const { return number_; }
    std::shared_ptr<Claim> withdraw();  // The node has done nothing with it.

   private:
    Watcher& watcher_;
    std::shared_ptr<Peer> peer_;
    uint64_t number_;
  };

  // Without `quotas`, it tells the nodes nothing of each other.
  Watcher(async::Loop& loop, Roster& roster, Links& links, Placement& placement, Quotas* quotas,
          double lost_after);

  async::Task<> run();  // Until stop(), and then until its polls are over.
  void stop();

  async::Task<> refresh();  // Returns after a round that began after this call.

  const std::string& id() const { return id_; }
  const Peers& peers() const { return peers_; }
  std::shared_ptr<Peer> find(std::string_view node) const;

 private:
  struct Watched {
    std::shared_ptr<Peer> peer;
    async::Clock::time_point heard_at = async::Clock::now();
    async::Clock::time_point asked_at;
    bool is_asked = false;
    std::vector<uint64_t> finished;  // Tickets, since its last poll began.
  };

  void follow_roster();
  async::Task<> go_round();
  async::Task<> poll(std::shared_ptr<Watched> watched, Question question, uint64_t round);
  void take(Watched& watched, Report report, const std::vector<uint64_t>& finished);
  void judge(Watched& watched);

  async::Loop& loop_;
  Roster& roster_;
  Links& links_;
  Placement& placement_;
  Quotas* quotas_;
  async::Duration lost_after_;
  std::string id_;
  std::map<std::string, std::shared_ptr<Watched>, std::less<>> watched_;
  Peers peers_;
  uint64_t last_ticket_ = 0;

  uint64_t rounds_begun_ = 0;
  uint64_t rounds_over_ = 0;
  size_t polls_ = 0;
  size_t awaited_polls_ = 0;                      // Of this round.
  std::vector<std::shared_ptr<Claim>> reported_;  // They are let go after one more whole round.
  async::Event is_wanted_;
  async::Event has_reply_;
  async::Event is_round_over_;
  bool is_stopped_ = false;
  Roster::Subscription subscription_;
};

}  // namespace dsec::cluster
