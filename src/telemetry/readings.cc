#include "telemetry/readings.h"

#include <fcntl.h>
#include <prometheus/text_serializer.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>

#include "base/files.h"
#include "base/text.h"

namespace dsec::telemetry {

void Readings::add_number(const std::string& name, const char* help, double value,
                          const prometheus::Labels& labels) {
  using prometheus::MetricType;
  if (families_.empty() || families_.back().name != name)
    families_.push_back({name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge});
  prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
  metric.counter.value = metric.gauge.value = value;
  for (const auto& [label, text] : labels) metric.label.push_back({label, text});
}

void Readings::add(std::vector<prometheus::MetricFamily> families) {
  std::ranges::move(families, std::back_inserter(families_));
}

void Readings::add_process() {
  add("process_cpu_seconds_total", "The daemon's own CPU time.",
      static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  const std::string pages = read_file_at(AT_FDCWD, "/proc/self/statm");
  add("process_resident_memory_bytes", "The daemon's own memory.",
      parse_number<int64_t>(split(pages, ' ').at(1)).value_or(0) * ::getpagesize());
  add("process_open_fds", "The daemon's open descriptors.",
      names_in(open_at(AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY).get()).size());
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  add("process_max_fds", "The most descriptors that the daemon may open.", files.rlim_cur);
}

std::string Readings::to_text(const prometheus::Labels& common) && {
  for (prometheus::MetricFamily& family : families_) {
    for (prometheus::ClientMetric& metric : family.metric) {
      for (const auto& [label, text] : common) metric.label.push_back({label, text});
    }
  }
  return prometheus::TextSerializer().Serialize(families_);
}

}  // namespace dsec::telemetry
