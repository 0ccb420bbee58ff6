#include "guest/reclaim.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::guest {
namespace {

constexpr uint64_t kPage = 4 * kKiB;
constexpr uint64_t kWorthStarting = 16 * kMiB;
constexpr uint64_t kWorthGoingOn = 8 * kMiB;

void set_damon(const std::string& name, const std::string& value) {
  write_control_at(AT_FDCWD, "/sys/module/damon_reclaim/parameters/" + name, value);
}

// DAMON would take the largest range alone, and a guest of over 3 GiB has two.
uint64_t end_of_memory() {
  uint64_t end = 0;
  const std::string ranges = read_file_at(AT_FDCWD, "/proc/iomem");
  for (const std::string_view line : split(ranges, '\n')) {
    if (!line.ends_with(" : System RAM")) continue;
    end = std::max(end, parse_number<uint64_t>(split(split(line, ' ')[0], '-').back(), 16).value_or(0) + 1);
  }
  return end;
}

uint64_t cached_bytes() {
  return kPage * (read_number_at(AT_FDCWD, "/proc/vmstat", "nr_inactive_file") +
                  read_number_at(AT_FDCWD, "/proc/vmstat", "nr_active_file"));
}

}  // namespace

Reclaim::Reclaim(std::chrono::microseconds after) {
  const uint64_t window = std::max<uint64_t>(after.count() / 4, 100'000);
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, uint64_t>>{
           {"min_age", after.count()},
           {"aggr_interval", window},
           {"sample_interval", window / 10},
           {"max_nr_regions", 200},
           {"quota_ms", 0},
           {"quota_sz", 0},
           {"wmarks_high", 1000},  // Whatever share of the memory is free.
           {"wmarks_mid", 1000},
           {"wmarks_low", 0},
           {"monitor_region_start", kMiB},
           {"monitor_region_end", end_of_memory()}}) {
    set_damon(name, std::to_string(value));
  }
  set_damon("skip_anon", "Y");  // There is no swap.
}

void Reclaim::tend() try {
  const bool is_wanted = cached_bytes() >= (is_on_ ? kWorthGoingOn : kWorthStarting);
  if (std::exchange(is_on_, is_wanted) != is_wanted) set_damon("enabled", is_wanted ? "Y" : "N");
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the sandbox has a use of its own for DAMON.
}

}  // namespace dsec::guest
