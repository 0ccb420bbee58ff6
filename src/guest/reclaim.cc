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
constexpr int kAggregations = 4;  // In which no sample may find a region touched.
constexpr int kSamples = 10;      // In each.
constexpr uint64_t kWorthStarting = 16 * kMiB;
constexpr uint64_t kWorthGoingOn = 8 * kMiB;

// Not by damon_reclaim's parameters: Linux 6.12 takes its intervals, and then goes by the defaults.
void set_damon(const std::string& name, const std::string& value) {
  write_control_at(AT_FDCWD, "/sys/kernel/mm/damon/admin/kdamonds/" + name, value);
}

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
  using std::to_string;
  const auto aggregation = after / kAggregations;
  set_damon("nr_kdamonds", "1");
  set_damon("0/contexts/nr_contexts", "1");
  for (const auto& [name, value] : std::initializer_list<std::pair<std::string, std::string>>{
           {"operations", "paddr"},
           {"monitoring_attrs/intervals/aggr_us", to_string(aggregation.count())},
           {"monitoring_attrs/intervals/sample_us", to_string(aggregation.count() / kSamples)},
           {"monitoring_attrs/nr_regions/max", "200"},
           {"targets/nr_targets", "1"},
           {"targets/0/regions/nr_regions", "1"},
           {"targets/0/regions/0/end", to_string(end_of_memory())},
           {"targets/0/regions/0/start", to_string(kMiB)},
           {"schemes/nr_schemes", "1"},
           {"schemes/0/action", "pageout"},
           {"schemes/0/access_pattern/sz/max", to_string(UINT64_MAX)},
           {"schemes/0/access_pattern/age/min", to_string(kAggregations)},
           {"schemes/0/access_pattern/age/max", to_string(UINT32_MAX)},
           {"schemes/0/filters/nr_filters", "1"},
           {"schemes/0/filters/0/type", "anon"},  // There is no swap.
           {"schemes/0/filters/0/matching", "Y"}}) {
    set_damon("0/contexts/0/" + name, value);
  }
}

void Reclaim::tend() try {
  const bool is_wanted = cached_bytes() >= (is_on_ ? kWorthGoingOn : kWorthStarting);
  if (std::exchange(is_on_, is_wanted) != is_wanted) set_damon("0/state", is_wanted ? "on" : "off");
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the sandbox has a use of its own for DAMON.
}

}  // namespace dsec::guest
