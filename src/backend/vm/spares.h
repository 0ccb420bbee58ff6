#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "backend/sandbox_parts.h"

namespace dsec::backend {

// Full VMs that are restored ahead of the request, by a thread of this. A kind of VM is in demand from its
// second start within ten minutes, and gets as many as have been started within ten seconds in that time. The
// kind that was last asked for has the first claim on the budget. Safe across threads.
class Spares {
 public:
  struct Means {
    std::function<uint64_t(const SandboxParts&)> measure;
    std::function<void(const SandboxParts&)> discard;
    std::function<bool()> is_memory_short;
  };
  using Maker = std::function<SandboxParts()>;

  Spares(uint64_t budget_bytes, Means means) : budget_bytes_(budget_bytes), means_(std::move(means)) {}
  ~Spares() { close(); }

  // Counts as a start of that kind.
  std::optional<SandboxParts> take(const std::string& kind, const std::string& image, Maker make);

  void forget_if(const std::function<bool(const std::string& image)>& is_gone);
  void close();  // Discards them all.

 private:
  using Clock = std::chrono::steady_clock;

  struct Kind {
    std::string image;
    Maker make;
    std::deque<Clock::time_point> starts;  // Oldest first.
    std::deque<SandboxParts> ready;
    uint64_t bytes_each = 0;  // As last measured.
    Clock::time_point make_at;

    size_t demand() const;
  };

  void work();
  std::shared_ptr<Kind> plan(bool is_memory_short);

  const uint64_t budget_bytes_;
  const Means means_;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::map<std::string, std::shared_ptr<Kind>> kinds_;
  std::vector<SandboxParts> unwanted_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace dsec::backend
