#pragma once

#include <memory>
#include <string>

#include "async/cancellation.h"
#include "async/event.h"
#include "node/capacity/fair_queue.h"

namespace dsec::fncall {

// Lets as many programs run as there are cores, with jobs taking turns. One that sleeps gives its core to the
// next. It lives on the loop's thread.
class Turns {
 public:
  static constexpr size_t kSleepersForEachCore = 15;

  class Turn {
   public:
    explicit Turn(Turns& turns);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    Turns& turns() const { return turns_; }
    void note_resting(bool is_resting);  // One that wakes has a core at once, and so holds up the next.

   private:
    Turns& turns_;
    bool has_core_ = true;
  };

  explicit Turns(size_t cores) : cores_(cores) {}

  // Null after a cancellation.
  async::Task<std::unique_ptr<Turn>> take(const std::string& job, async::Cancellation& cancellation);

  size_t waiting() const { return queue_.size(); }
  size_t most_at_once() const { return cores_ * (1 + kSleepersForEachCore); }

 private:
  struct Waiter;

  void let_in();

  size_t cores_;
  size_t on_cores_ = 0;
  size_t under_way_ = 0;
  node::FairQueue<Waiter*> queue_;
};

}  // namespace dsec::fncall
