#pragma once

#include <optional>

#include "fncall/languages.h"
#include "fncall/pools.h"
#include "fncall/spec.h"
#include "fncall/turns.h"

namespace dsec::fncall {

inline constexpr size_t kMostCalls = 16384;

struct Result {
  backend::Ran ran;
  bool was_warm = false;
  std::optional<std::string> gpu;  // The device's name.
};

// Told of a call's steps as they end, one at a time. After a failed compile no case runs.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual async::Task<> compiled(Result result) = 0;
  virtual async::Task<> ran(size_t index, Result result) = 0;
};

// Of a call with one case.
struct Results : Listener {
  async::Task<> compiled(Result result) override {
    compile = std::move(result);
    co_return;
  }
  async::Task<> ran(size_t /*index*/, Result result) override {
    run = std::move(result);
    co_return;
  }

  std::optional<Result> compile;
  std::optional<Result> run;
};

struct Counts {
  uint64_t completed = 0;
  uint64_t late = 0;       // Given up because the node was too busy.
  uint64_t abandoned = 0;  // By their client.
  uint64_t failed = 0;     // For any other error.
  size_t in_progress = 0;
  size_t running = 0;  // Programs.
};

// A node's FnCall. It lives on the loop's thread, and keeps nothing that outlives the node's process.
class Service {
 public:
  Service(node::Services& services, Settings settings);

  // What a program did is a Result. An error in one case ends the others.
  async::Task<> call(CallSpec spec, Listener& listener, async::Cancellation& hangup);

  const Settings& settings() const { return settings_; }
  const Counts& counts() const { return counts_; }
  size_t queued() const { return turns_.waiting(); }
  size_t waiting_for_gpu() const {
    return sharers_turns_.waiting() + exclusive_turns_.waiting() + services_.gpus.waiting();
  }
  Pools& pools() { return pools_; }

 private:
  friend class Call;

  struct Load {
    size_t calls = 0;
    uint64_t bytes = 0;
  };

  void count(const Error& error, bool has_client_left);

  node::Services& services_;
  const Settings settings_;
  size_t cores_;
  Turns turns_;
  // A run on a GPU takes one of these instead. They let a few more have a lane than can have a device, so
  // that no device waits for a core or a lane.
  Turns sharers_turns_;
  Turns exclusive_turns_;
  Pools pools_;
  Counts counts_;
  async::Clock::time_point warns_again_at_;
  uint64_t held_bytes_ = 0;            // Of the calls in progress: their code, files, inputs and builds.
  std::map<std::string, Load> loads_;  // By the projects of the root.
};

}  // namespace dsec::fncall
