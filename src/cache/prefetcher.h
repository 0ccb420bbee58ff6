#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cache/loader.h"

namespace dsec::cache {

// Fetches what a pack's trace names when a sandbox starts, and adds to the trace what this node's first
// sandboxes read. Safe across threads, and lives until the process ends.
class Prefetcher {
 public:
  Prefetcher(Sources& sources, Workers& workers, Loader& loader)
      : sources_(sources), workers_(workers), loader_(loader) {}

  void note_start(const std::string& pack_id);

  // Call this about once a second. It only sets the work going, and returns false when there is none.
  bool publish_recordings();

 private:
  struct History {
    Loader::Pack recorded;  // Null once its recording is over and published.
    std::weak_ptr<OpenPack> pack;
    Clock::time_point first_start = Clock::now();
    size_t starts = 0;
    Recording published;
    bool is_over = false;
    bool is_publishing = false;
    Clock::time_point planned_at;
  };
  struct Plan;

  Trace fetch_trace(const store::Pack& pack) const;
  void prefetch(const Loader::Pack& pack);
  void follow(const std::shared_ptr<Plan>& plan);
  void publish(const std::shared_ptr<History>& history, const Recording& recording);

  Sources& sources_;
  Workers& workers_;
  Loader& loader_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<History>> histories_;
};

}  // namespace dsec::cache
