#include "telemetry/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "codec/json.h"

namespace dsec::telemetry {
namespace {

constexpr const char* kEventLogger = "event";  // In JSON, its messages are objects already.
constexpr size_t kMostQueuedEvents = 4096;

class JsonFormatter : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& line) override {
    using namespace std::chrono;
    const std::string_view payload(message.payload.data(), message.payload.size());
    const std::string fields = message.logger_name == kEventLogger
                                   ? std::string(payload)
                                   : codec::to_plain_json({{"message", codec::as_text(payload)}});
    const auto since_epoch = duration_cast<milliseconds>(message.time.time_since_epoch());
    std::string time = format_utc(duration<double>(since_epoch).count());
    time.insert(time.size() - 1, fmt::format(".{:03}", since_epoch.count() % 1000));
    const std::string text =
        fmt::format(R"({{"time":"{}","level":"{}",{}{})", time, spdlog::level::to_string_view(message.level),
                    fields.substr(1), '\n');
    line.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<formatter> clone() const override { return std::make_unique<JsonFormatter>(); }
};

spdlog::level::level_enum in_spdlog(Level level) {
  return level == Level::debug  ? spdlog::level::debug
         : level == Level::info ? spdlog::level::info
                                : spdlog::level::warn;
}

bool needs_no_quotes(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char each) {
    return each > ' ' && each <= '~' && each != '"' && each != '=' && each != '\\';
  });
}

void append_key_values(std::string& line, const std::string& prefix, const boost::json::object& fields) {
  for (const auto& field : fields) {
    const boost::json::value& value = field.value();
    const std::string key = prefix + std::string(field.key());
    if (value.is_object()) {
      append_key_values(line, key + '.', value.get_object());
    } else if (value.is_string() && needs_no_quotes(value.get_string())) {
      line.append(" ").append(key).append("=").append(value.get_string());
    } else if (!value.is_null()) {
      line.append(" ").append(key).append("=").append(codec::to_plain_json(value));
    }
  }
}

// What stderr's reader has yet to take. A file has none.
int unread_bytes() {
  struct stat status{};
  int bytes = 0;
  if (::fstat(STDERR_FILENO, &status) == 0 && !S_ISREG(status.st_mode))
    ::ioctl(STDERR_FILENO, S_ISFIFO(status.st_mode) ? FIONREAD : TIOCOUTQ, &bytes);
  return bytes;
}

// "name a=1 b.c=\"two words\"". Fields that are null are left out.
std::string as_key_values(std::string_view name, const boost::json::object& fields) {
  std::string line(name);
  append_key_values(line, "", fields);
  return line;
}

}  // namespace

// It waits outside the other sink's lock, which the loop takes for a warning.
class Events::YieldingSink : public spdlog::sinks::sink {
 public:
  using Clock = std::chrono::steady_clock;

  explicit YieldingSink(spdlog::sink_ptr next) : next_(std::move(next)) {}

  void log(const spdlog::details::log_msg& message) override {
    constexpr int kMostUnreadBytes = 16 << 10;  // A quarter of a pipe.
    while (unread_bytes() > kMostUnreadBytes) {
      if (Clock::now() > gives_up_at.load()) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    next_->log(message);
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

  std::atomic<Clock::time_point> gives_up_at = Clock::time_point::max();

 private:
  spdlog::sink_ptr next_;
};

void set_up_log(const LogSettings& settings) {
  spdlog::sink_ptr sink;
  if (settings.format == "json") {
    sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
    sink->set_formatter(std::make_unique<JsonFormatter>());
  } else {
    sink = std::make_shared<spdlog::sinks::stderr_color_sink_mt>();
    sink->set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  }
  const auto logger = std::make_shared<spdlog::logger>("dsec", sink);
  logger->set_level(spdlog::level::from_str(settings.level));
  spdlog::set_default_logger(logger);
}

Events::Events(const LogSettings& settings)
    : is_json_(settings.format == "json"),
      sink_(std::make_shared<YieldingSink>(spdlog::default_logger()->sinks().front())),
      writer_(std::make_shared<spdlog::details::thread_pool>(kMostQueuedEvents, 1)),
      direct_(spdlog::default_logger()->clone(kEventLogger)) {
  queued_ = std::make_shared<spdlog::async_logger>(kEventLogger, sink_, writer_,
                                                   spdlog::async_overflow_policy::overrun_oldest);
  queued_->set_level(direct_->level());
}

Events::~Events() {
  sink_->gives_up_at = YieldingSink::Clock::now() + std::chrono::seconds(1);
  writer_.reset();  // Its thread ends before the logger that it uses.
}

bool Events::wants(Level level) const { return direct_->should_log(in_spdlog(level)); }

void Events::write(Level level, std::string_view name, const boost::json::object& fields) const {
  if (!wants(level)) return;
  const std::string text =
      is_json_ ? fmt::format(R"({{"event":"{}",{})", name, codec::to_plain_json(fields).substr(1))
               : as_key_values(name, fields);
  (level == Level::warning ? direct_ : queued_)->log(in_spdlog(level), "{}", text);
}

size_t Events::dropped() const { return writer_->overrun_counter(); }

}  // namespace dsec::telemetry
