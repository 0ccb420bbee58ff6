#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/process.h"

namespace dsec::agent {

// A sandbox's processes by id, and how long those that have ended are remembered.
class ProcessTable {
 public:
  explicit ProcessTable(int spool) : spool_(spool) {}

  // The process of a `run` call, and whether it is new. A resumed one is never started twice.
  std::pair<std::shared_ptr<Process>, bool> admit(const wire::Run& run);

  std::shared_ptr<Process> find(const std::string& id) const;  // Throws Code::process_not_found.
  std::vector<wire::ProcessInfo> list() const;                 // Oldest first.
  wire::Status status() const;

  void kill_all() const {
    for (const auto& process : running_) process->kill();
  }
  void note_node_is_here();
  void note_predecessor() { has_predecessor_ = true; }
  void watch(PollSet& polls) const;
  void advance();
  void sweep();  // Forgets the delivered results whose time is up.

  // Its result has gone to the node. That may yet die with it, so it is kept for the caller's patience.
  void note_delivered(const std::shared_ptr<Process>& process);

 private:
  struct Ended {
    std::shared_ptr<Process> process;
    Clock::time_point kept_until;
  };
  struct Shelf {
    size_t most;
    uint64_t most_bytes;
    std::deque<Ended> ended;
    uint64_t bytes = 0;
  };

  void put(Shelf& shelf, std::shared_ptr<Process> process);
  void forget_oldest(Shelf& shelf);

  Spool spool_;
  std::map<std::string, std::shared_ptr<Process>> by_id_;
  std::vector<std::shared_ptr<Process>> running_;
  Shelf undelivered_{1024, kGiB};
  Shelf delivered_{4096, 256 * kMiB};
  std::deque<size_t> forgotten_;  // Hashes of ids.
  bool has_predecessor_ = false;
};

}  // namespace dsec::agent
