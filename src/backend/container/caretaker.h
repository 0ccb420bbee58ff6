#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>

#include "backend/backend.h"
#include "backend/container/cgroups.h"
#include "backend/container/core_map.h"

namespace dsec::backend {

// What every container of a node is a part of.
struct ContainerHost {
  const Cgroups& cgroups;
  CoreMap cores;
  std::string cpuinfo;
  uint64_t memory_bytes;

  // How many cores a sandbox is pinned to, or 0 if it has all.
  size_t cores_for(const Limits& limits) const;
};

// Keeps up what depends on whether one container is at work: its cores, its right to swap and its
// /proc/meminfo. See Instance for the calls. Safe across threads.
class Caretaker {
 public:
  Caretaker(ContainerHost& host, std::string id, const Limits& limits);

  // Puts the texts that tell a new container its size into its /dev, for spawner/mounts.cc.
  void write_size_files(int dev);
  // The agent's pidfd must stay open.
  void take_new(int pidfd);
  void take_adopted(int pidfd);

  void note_calls(bool are_in_progress);
  void note_frozen(bool is_frozen);
  Pulse tend();

 private:
  double measure_demand(size_t most, bool counts_cpu_time, bool& has_computed);
  void rewrite(const char* path, const std::string& text) const;
  void measure_memory();
  void settle(double demand);
  void move_threads(size_t most);

  ContainerHost& host_;
  const std::string id_;
  const size_t pinned_cores_;
  const uint64_t memory_bytes_;
  int pidfd_ = -1;

  std::mutex tending_;  // Guards the next three.
  std::chrono::steady_clock::time_point tended_at_ = std::chrono::steady_clock::now();
  std::optional<double> cpu_seconds_;
  uint64_t swappable_bytes_ = 0;

  std::mutex mutex_;  // Guards the rest. The node's loop takes it, so it is held only for moments.
  std::optional<CoreMap::Seat> seat_;
  bool threads_lag_ = false;  // Behind the seat.
  bool has_calls_ = false;
  bool had_calls_ = false;     // Since it was last tended.
  double unasked_demand_ = 0;  // Of what runs between calls.
  bool is_frozen_ = false;
  std::optional<bool> may_swap_ = false;
};

}  // namespace dsec::backend
