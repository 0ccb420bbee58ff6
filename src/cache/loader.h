#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "cache/open_pack.h"
#include "cache/workers.h"

namespace dsec::cache {

bool is_being_killed(pid_t thread);

// Gets chunks for readers, each by one fetch however many ask. No reader has a thread while it waits. Safe
// across threads, and lives until the process ends.
class Loader {
 public:
  using Pack = std::shared_ptr<OpenPack>;

  // Called once, on any thread. With no chunks the read has failed, and the ledger says so already.
  using Answer = std::function<void(const std::vector<Chunk>&)>;

  Loader(Sources& sources, Workers& workers) : sources_(sources), workers_(workers) {}

  Pack open(const store::Pack& pack);
  Pack find_open(const std::string& id);  // Null if it is not.

  // `reader` is the thread that waits in the kernel. Doesn't wait for the store.
  void read(const Pack& pack, Run run, pid_t reader, Answer answer);

  // Fetches what this node lacks of the run, on the caller's thread. False if that failed.
  bool fetch_missing(const Pack& pack, Run run, Purpose purpose);

  // Call this at every kSweepInterval. It notes stalls, and ends the reads that are overdue or were killed.
  static constexpr std::chrono::milliseconds kSweepInterval{100};
  void sweep();

 private:
  struct Read {
    Pack pack;
    Run run;
    pid_t reader;
    Answer answer;
    std::vector<Chunk> chunks;
    Clock::time_point since;
    Clock::duration patience;
  };
  using Waiter = std::shared_ptr<Read>;
  using Place = std::pair<const OpenPack*, uint64_t>;

  // These two need the lock.
  void demand(const Pack& pack, Run run);
  bool release_if_unwanted(const Pack& pack, Run run);

  bool fetch(const Pack& pack, Run run, Purpose purpose);
  void deliver(const Pack& pack, Run run, const std::vector<Chunk>& chunks);
  void give_up(const Pack& pack, Run run, Purpose purpose, const Error& error);
  void report(const Pack& pack, const Error& error);

  Sources& sources_;
  Workers& workers_;
  std::atomic<Clock::time_point> last_fetch_;
  std::atomic<Clock::time_point> last_warning_;

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<OpenPack>> packs_;
  std::map<Place, std::vector<Waiter>> flights_;  // The chunks that are being fetched.
  std::set<Waiter> waiting_;                      // Whoever takes a read out of here answers it.
};

}  // namespace dsec::cache
