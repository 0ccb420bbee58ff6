#include "backend/container/memory_group.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "backend/container/kernel_text.h"
#include "backend/container/signal_ticker.h"
#include "base/error.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec::backend {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kStepBytes = 16 * kMiB;  // Of a reclaim on v2.
constexpr auto kStepTime = 50ms;            // On v1, where it would go on until nothing is left.
constexpr auto kDiskInterval = 10ms;
constexpr auto kDiskPatience = 10s;

}  // namespace

uint64_t MemoryGroup::read(const char* file, std::string_view key) const {
  return read_number_at(directory_.get(), file, key);
}

// The files for swap exist only where the kernel accounts for it.
bool MemoryGroup::write_if_present(const char* file, const std::string& value) const {
  try {
    write_control_at(directory_.get(), file, value);
    return true;
  } catch (const Error& error) {
    if (error.os_error() != ENOENT) throw;
    return false;
  }
}

void MemoryGroup::set_limit(uint64_t bytes) const {
  const std::string limit = std::to_string(bytes);
  write_control_at(directory_.get(), v1_ ? "memory.limit_in_bytes" : "memory.max", limit);
  limit_swap(0);
  if (v1_ && !write_if_present("memory.memsw.limit_in_bytes", limit)) {
    write_control_at(directory_.get(), "memory.swappiness", "0");
  }
}

void MemoryGroup::lift_limit() const {
  if (v1_) write_if_present("memory.memsw.limit_in_bytes", "-1");
}

Fd MemoryGroup::restart_peak() const {
  if (!v1_ && has_reached_limit()) return {};
  if (v1_) write_if_present("memory.memsw.max_usage_in_bytes", "0");
  Fd peak(::openat(directory_.get(), v1_ ? "memory.max_usage_in_bytes" : "memory.peak", O_RDWR | O_CLOEXEC));
  return peak && ::write(peak.get(), "0", 1) == 1 ? std::move(peak) : Fd();
}

// v1 doesn't say whose limit caused a kill. The charge that failed may have been a huge page.
bool MemoryGroup::has_reached_limit() const {
  if (!v1_) return read("memory.events", "oom") > 0;
  const char* const with_swap = "memory.memsw.max_usage_in_bytes";
  return (exists_at(directory_.get(), with_swap) ? read(with_swap) : peak_bytes()) + 2 * kMiB >= limit();
}

uint64_t MemoryGroup::swapped_bytes() const {
  const char* const file = v1_ ? "memory.memsw.usage_in_bytes" : "memory.swap.current";
  if (!exists_at(directory_.get(), file)) return 0;
  return v1_ ? read("memory.stat", "swap") : read(file);
}

uint64_t MemoryGroup::limit() const {
  const std::string text = read_file_at(directory_.get(), v1_ ? "memory.limit_in_bytes" : "memory.max");
  return text.starts_with("max") ? UINT64_MAX : std::stoull(text);
}

MemoryGroup::Breakdown MemoryGroup::breakdown() const {
  const std::string text = read_file_at(directory_.get(), "memory.stat");
  const auto field = [&](const std::string& key) { return field_of(text, v1_ ? "total_" + key : key); };
  const uint64_t kernel = field("kernel");
  const uint64_t shared = field("shmem");
  // A page on its way to swap is no longer mapped, and only these lists still have it.
  const uint64_t listed = field("active_anon") + field("inactive_anon");
  return {.anonymous = std::max(field(v1_ ? "rss" : "anon"), listed - std::min(shared, listed)),
          .shared = shared,
          .kernel = kernel - std::min(field("slab_reclaimable"), kernel),
          .cached = field("active_file") + field("inactive_file")};
}

// No more than the limit on memory, or each pause would add to what a sandbox can hold.
void MemoryGroup::limit_swap(uint64_t bytes) const {
  if (!v1_) write_if_present("memory.swap.max", std::to_string(bytes > 0 ? std::min(bytes, limit()) : 0));
}

// False if the kernel has found no more.
bool MemoryGroup::reclaim_a_step() const {
  try {
    if (!v1_) {
      write_control_at(directory_.get(), "memory.reclaim", std::to_string(kStepBytes));
      return true;
    }
    const SignalTicker ticker(kStepTime);
    write_control_at(directory_.get(), "memory.force_empty", "0");
    return false;
  } catch (const Error& error) {
    if (error.os_error() != EAGAIN && error.os_error() != EINTR) throw;
    return error.os_error() == EINTR;
  }
}

// A page that is being written stays until a later pass.
uint64_t MemoryGroup::reclaim(const std::function<bool()>& is_wanted) const {
  const auto is_writing = [this] { return read("memory.stat", v1_ ? "writeback" : "file_writeback") > 0; };
  const uint64_t first = bytes();
  uint64_t least = first;
  for (auto waited = 0ms; waited < kDiskPatience && is_wanted();) {
    const bool was_writing = is_writing();
    const bool has_more = reclaim_a_step();
    if (const uint64_t now = bytes(); now < least) {
      least = now;
      waited = 0ms;
    } else if (has_more || was_writing || is_writing()) {
      std::this_thread::sleep_for(kDiskInterval);
      waited += kDiskInterval;
    } else {
      break;
    }
  }
  return first - least;
}

}  // namespace dsec::backend
