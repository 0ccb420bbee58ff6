#pragma once

#include <boost/json/object.hpp>
#include <memory>

#include "telemetry/settings.h"

namespace spdlog {
class logger;
namespace details {
class thread_pool;
}
}  // namespace spdlog

namespace dsec::telemetry {

// Sends all that spdlog is given to stderr, in that form. Call it before there are threads.
void set_up_log(const LogSettings& settings);

enum class Level { debug, info, warning };

// The lines of the log that have a name and fields. They are many, so a thread writes all but warnings.
// It leaves room in stderr for those, and a reader that stalls only loses lines.
class Events {
 public:
  explicit Events(const LogSettings& settings);
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events();

  bool wants(Level level) const;
  void write(Level level, std::string_view name, const boost::json::object& fields) const;
  size_t dropped() const;

 private:
  class YieldingSink;

  bool is_json_;
  std::shared_ptr<YieldingSink> sink_;
  std::shared_ptr<spdlog::details::thread_pool> writer_;
  std::shared_ptr<spdlog::logger> queued_;
  std::shared_ptr<spdlog::logger> direct_;
};

}  // namespace dsec::telemetry
