#pragma once

#include <prometheus/labels.h>
#include <prometheus/metric_family.h>

#include <string>
#include <vector>

namespace dsec::telemetry {

// The metrics of one scrape. Most are read then from where they are kept anyway.
class Readings {
 public:
  // Those of one name come one after another. A name that ends in _total is a counter's.
  template <typename Number>
  void add(const std::string& name, const char* help, Number value, const prometheus::Labels& labels = {}) {
    add_number(name, help, static_cast<double>(value), labels);
  }
  void add(std::vector<prometheus::MetricFamily> families);
  void add_process();  // Under the names that every Prometheus client uses.

  std::string to_text(const prometheus::Labels& common) &&;

 private:
  void add_number(const std::string& name, const char* help, double value, const prometheus::Labels& labels);

  std::vector<prometheus::MetricFamily> families_;
};

inline constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

}  // namespace dsec::telemetry
