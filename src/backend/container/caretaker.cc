#include "backend/container/caretaker.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "backend/container/host_memory.h"
#include "backend/container/size_files.h"
#include "backend/container/threads.h"
#include "base/error.h"
#include "base/process.h"
#include "spawner/protocol.h"

namespace dsec::backend {
namespace {

using spawner::kCpuinfo;
using spawner::kMeminfo;
using spawner::kOnlineCores;

constexpr double kLeastWork = 0.02;  // Of a core. Less is a timer, or a server's heartbeat.
constexpr double kLeastBusy = 0.5;
constexpr double kNearlyAll = 0.9;
constexpr size_t kMostInspected = 256;
constexpr size_t kMostMovedAtOnce = 32;  // As a call begins. The rest follow when it is next tended.

// The host's root owns it, so nobody inside can change it.
void write_stand_in(int dev, const spawner::StandIn& file, const std::string& text) {
  const Fd made = open_at(dev, file.name_in_dev, O_WRONLY | O_CREAT | O_EXCL, 0444);
  check(::fchmod(made.get(), 0444), "open a file to all users");
  write_all(made.get(), text);
}

}  // namespace

size_t ContainerHost::cores_for(const Limits& limits) const {
  const auto count = static_cast<size_t>(std::ceil(limits.cpu_cores.value_or(0)));
  return count < cores.size() ? count : 0;
}

Caretaker::Caretaker(ContainerHost& host, std::string id, const Limits& limits)
    : host_(host),
      id_(std::move(id)),
      pinned_cores_(host.cores_for(limits)),
      memory_bytes_(std::min(limits.memory_bytes, host.memory_bytes)) {}

void Caretaker::write_size_files(int dev) {
  write_stand_in(dev, kMeminfo, meminfo_text(memory_bytes_, {}));
  if (pinned_cores_ == 0) return;
  write_stand_in(dev, kOnlineCores, online_text(seat_.emplace(host_.cores, pinned_cores_).cores()));
  write_stand_in(dev, kCpuinfo, cpuinfo_text(host_.cpuinfo, pinned_cores_));
}

// Commands inherit the agent's cores.
void Caretaker::take_new(int pidfd) {
  pidfd_ = pidfd;
  cpu_seconds_ = 0;
  if (seat_ && !pin(pid_of(pidfd_), seat_->cores())) throw system_error("pin the sandbox to its cores");
}

// One that an older node started has all the cores, and keeps them.
void Caretaker::take_adopted(int pidfd) {
  pidfd_ = pidfd;
  may_swap_.reset();
  is_frozen_ = host_.cgroups.is_frozen(id_);
  Cores cores = cores_of(pid_of(pidfd_));
  if (pinned_cores_ > 0 && cores.size() == pinned_cores_) seat_.emplace(host_.cores, std::move(cores));
}

// Nothing inside can unmount these or move their parents. In an older node's sandbox they are the kernel's.
void Caretaker::rewrite(const char* path, const std::string& text) const {
  const Fd file = try_open_resolving(open_root_of(pidfd_).get(), path, O_WRONLY | O_NONBLOCK,
                                     RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
  if (file && ::write(file.get(), text.data(), text.size()) > 0)
    std::ignore = ::ftruncate(file.get(), static_cast<off_t>(text.size()));
}

void Caretaker::settle(double demand) {
  if (seat_ && seat_->set_demand(demand) && pin(pid_of(pidfd_), seat_->cores())) {
    rewrite(kOnlineCores.path, online_text(seat_->cores()));
    threads_lag_ = true;
  }
  // Then the kernel can make room even if the node is late, or down.
  if (host_.cgroups.is_v1() || is_frozen_) return;
  const bool may_swap = !has_calls_ && unasked_demand_ == 0 && host_has_swap();
  if (may_swap == may_swap_) return;
  const MemoryGroup memory = host_.cgroups.memory(id_);
  memory.limit_swap(may_swap ? memory.bytes() + memory.swapped_bytes() : 0);
  may_swap_ = may_swap;
}

// A thread that has chosen more cores or fewer keeps its choice. A fork can outrun one pass, so there are
// passes until one finds nothing to move.
void Caretaker::move_threads(size_t most) {
  std::unique_lock lock(mutex_);
  if (!std::exchange(threads_lag_, false)) return;
  const Cores cores = seat_->cores();
  lock.unlock();
  const std::vector<pid_t> threads = threads_of(host_.cgroups.commands(id_), most);
  bool has_moved = false;
  for (const pid_t thread : threads) {
    const Cores present = cores_of(thread);
    if (present.size() == cores.size() && present != cores && pin(thread, cores)) has_moved = true;
  }
  lock.lock();
  threads_lag_ = threads_lag_ || has_moved || threads.size() == most;
}

void Caretaker::note_calls(bool are_in_progress) {
  std::unique_lock lock(mutex_);
  has_calls_ = are_in_progress;
  had_calls_ = true;
  if (is_frozen_) return;
  settle(has_calls_ ? std::max(unasked_demand_, 1.0) : unasked_demand_);
  lock.unlock();
  if (are_in_progress) move_threads(kMostMovedAtOnce);
}

// Cgroups::thaw() forbids swap.
void Caretaker::note_frozen(bool is_frozen) {
  const std::lock_guard lock(mutex_);
  is_frozen_ = is_frozen;
  may_swap_ = false;
  settle(is_frozen ? 0 : std::max(unasked_demand_, 1.0));
}

// CPU time misses a sandbox that is starved, and threads miss one whose processes live for moments.
double Caretaker::measure_demand(size_t most, bool counts_cpu_time, bool& has_computed) {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> time = now - std::exchange(tended_at_, now);
  const std::optional<double> before = std::exchange(cpu_seconds_, host_.cgroups.cpu_seconds(id_));
  has_computed = !cpu_seconds_ || cpu_seconds_ != before;
  const double used =
      counts_cpu_time && before && cpu_seconds_ ? (*cpu_seconds_ - *before) / time.count() : 0;
  if (used >= static_cast<double>(most) * kNearlyAll) return used;
  size_t at_work = 0;
  for (const pid_t thread : threads_of(host_.cgroups.commands(id_), kMostInspected)) {
    if (is_at_work(thread) && ++at_work == most) break;
  }
  return std::max(static_cast<double>(at_work), used < kLeastWork ? 0 : used);
}

void Caretaker::measure_memory() {
  const MemoryGroup::Breakdown use = host_.cgroups.memory(id_).breakdown();
  swappable_bytes_ = use.anonymous + use.shared;
  rewrite(kMeminfo.path, meminfo_text(memory_bytes_, use));
}

Pulse Caretaker::tend() {
  const std::lock_guard tending(tending_);
  std::unique_lock lock(mutex_);
  if (is_frozen_) {
    lock.unlock();
    measure_memory();
    return {.swappable_bytes = swappable_bytes_};
  }
  // The time of a call that is over says nothing of what runs now.
  const bool counts_cpu_time = std::exchange(had_calls_, has_calls_) == has_calls_;
  const bool is_in_call = has_calls_;
  lock.unlock();

  bool has_computed = false;
  const double demand = measure_demand(std::max<size_t>(pinned_cores_, 1), counts_cpu_time, has_computed);
  const bool may_have_grown = has_computed || !counts_cpu_time;
  if (may_have_grown) measure_memory();

  lock.lock();
  if (is_frozen_) return {};
  if (may_have_grown && may_swap_ == true) may_swap_.reset();  // So that its right to swap grows too.
  if (!is_in_call && !had_calls_) unasked_demand_ = demand;
  if (is_in_call == has_calls_) settle(demand);
  lock.unlock();
  move_threads(SIZE_MAX);
  return {.is_working = demand > 0,
          .is_busy = demand >= kLeastBusy,
          .has_processes = host_.cgroups.processes(id_) > 0,
          .swappable_bytes = swappable_bytes_};
}

}  // namespace dsec::backend
