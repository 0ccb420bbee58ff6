#pragma once

#include <map>
#include <memory>
#include <string>

#include "async/cancellation.h"
#include "async/event.h"
#include "node/capacity/fair_queue.h"

namespace dsec::node {

// Decides when each new sandbox may start. It lives on the loop's thread.
//
// A lack of memory holds them all, since it would cost rollouts. Strain only slows them to a trickle, since
// the code in one sandbox can cause it. Graders end rollouts and so free memory: they go first, and one of
// them may always run.
class Admission {
 public:
  struct Conditions {
    int64_t spare_bytes = INT64_MAX;
    std::string memory_bound;
    std::string strain;  // Empty if there is none.
  };

  // What each job's sandboxes hold, once they are no longer young.
  using Habits = std::map<std::string, uint64_t, std::less<>>;
  static constexpr std::chrono::seconds kYouth{3};

  // A sandbox's right to start. Measurements lag, so while it is young it counts as a usual one of its job.
  class Pass {
   public:
    Pass(Admission& admission, uint64_t claim, bool is_grader)
        : admission_(admission), claim_(claim), is_grader_(is_grader) {}
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

    void note_started();  // Lets the next one begin.

   private:
    Admission& admission_;
    uint64_t claim_;
    bool is_grader_;
    bool is_starting_ = true;
  };

  Admission(size_t at_once, size_t trickle_a_second);

  // Null after a cancellation. Throws Code::overloaded if too many wait.
  async::Task<std::unique_ptr<Pass>> enter(const std::string& job, uint64_t memory_limit, bool is_grader,
                                           async::Cancellation& cancellation);

  // Needed several times a second while any wait.
  void update(Conditions conditions);
  void learn(Habits habits) { habits_ = std::move(habits); }
  bool has_waiters() const { return !queue_.empty() || !graders_.empty(); }

  std::string hindrance() const;  // Empty if they wait only for their turn.
  std::string last_hindrance(async::Clock::time_point since) const;  // Of any who waited since then.
  size_t waiters() const { return queue_.size() + graders_.size(); }

 private:
  struct Waiter;
  struct Claim {
    async::Clock::time_point until;
    int64_t bytes;
  };

  void let_in();
  void admit(Waiter& waiter);
  void drop_claim(uint64_t number);
  bool lacks_memory() const { return conditions_.spare_bytes < claimed_; }

  size_t free_places_;
  async::Duration trickle_gap_;
  async::Clock::time_point trickles_at_;
  Conditions conditions_;
  std::string last_hindrance_;
  async::Clock::time_point hindered_at_;
  Habits habits_;
  FairQueue<Waiter*> queue_;
  FairQueue<Waiter*> graders_;
  size_t live_graders_ = 0;
  std::map<uint64_t, Claim> claims_;  // Oldest first.
  uint64_t claims_made_ = 0;
  int64_t claimed_ = 0;
};

}  // namespace dsec::node
