#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/container/erofs_mount.h"
#include "cache/launch.h"
#include "cache/ledger.h"

namespace dsec::backend {

// The node's side of cache/launch.h. Each start of the node has a process of its own, which outlives it
// for as long as sandboxes use its files. If it dies, the next mount replaces it. Safe across threads.
class CacheProcess {
 public:
  struct Generation {
    uint64_t number = 0;
    Fd mount;  // Attached nowhere.
    Fd control;

    void note_start(const std::vector<std::string>& pack_ids) const;  // Never waits.
  };

  // `place` moves a new process to where it outlives the node.
  CacheProcess(cache::Launch launch, uint64_t limit_bytes, std::function<void(pid_t)> place);
  CacheProcess(const CacheProcess&) = delete;
  CacheProcess& operator=(const CacheProcess&) = delete;
  ~CacheProcess();

  std::shared_ptr<const Generation> current();  // Starts one if need be.

  // Doesn't reach the store. A pack that is wholly here is the cache's own file, which stays for as long as
  // `pin` does.
  Device open(const Generation& generation, const store::Pack& pack, std::shared_ptr<void>& pin,
              int flags = 0);

  const cache::Ledger& ledger() const;               // Throws if the node never had a store.
  uint64_t bytes_of(const store::Pack& pack) const;  // That the cache has.
  const cache::Counters* counters() const {
    return launch_.store.url.empty() ? nullptr : &ledger_->counters();
  }

  // No sandbox is left, so the destructor waits until the process has gone.
  void expect_end() { is_end_expected_ = true; }

 private:
  std::shared_ptr<const Generation> start();
  void end();

  cache::Launch launch_;
  std::function<void(pid_t)> place_;
  std::optional<cache::Ledger> ledger_;
  std::atomic<uint64_t> pinned_bytes_ = 0;
  bool is_end_expected_ = false;
  std::mutex mutex_;
  pid_t pid_ = 0;  // Our child, so the number is ours until we reap it.
  std::shared_ptr<const Generation> generation_;
};

}  // namespace dsec::backend
