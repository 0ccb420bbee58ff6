#include "cli/top.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <boost/algorithm/string/replace.hpp>

#include "base/process.h"
#include "cli/answers.h"
#include "cli/flags.h"
#include "cli/interruptions.h"
#include "cli/terminal.h"
#include "cli/top_view.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

struct TopOptions {
  std::optional<std::string> job;
  std::optional<std::string> text;
  std::string order = "cpu";
  std::optional<double> interval;
  bool is_once = false;
  bool is_json = false;
};

class Sampler {
 public:
  Sampler(const Client& client, const TopOptions& options) : client_(client) {
    if (options.job) filter_ += "&job=" + escape(*options.job);
    if (options.text) filter_ += "&text=" + escape(*options.text);
  }

  // A token may have the right to just one half.
  TopSample take(const std::string& order, size_t rows) {
    TopSample sample{.status = if_allowed("/v1/status", may_see_nodes_)};
    const std::string live = fmt::format("/v1/search?order={}&limit={}{}", order, rows, filter_);
    sample.live = sample.status.is_null() ? client_.call("GET", live) : if_allowed(live, may_search_);
    // That search reads every record.
    constexpr std::chrono::seconds kBetweenFailures(30);
    const auto now = std::chrono::steady_clock::now();
    if (!sample.live.is_null() && (failed_.is_null() || now - failed_at_ > kBetweenFailures)) {
      failed_ = client_.call("GET", "/v1/search?state=failed&limit=3" + filter_);
      failed_at_ = now;
    }
    sample.failed = failed_;
    return sample;
  }

 private:
  // It is refused only once, or the refusals would show among the node's failures.
  json::value if_allowed(const std::string& target, bool& is_allowed) const {
    try {
      return is_allowed ? client_.call("GET", target) : nullptr;
    } catch (const Error& error) {
      if (error.code() != Code::permission_denied) throw;
      is_allowed = false;
      return nullptr;
    }
  }

  const Client& client_;
  std::string filter_;
  bool may_see_nodes_ = true;
  bool may_search_ = true;
  json::value failed_;
  std::chrono::steady_clock::time_point failed_at_;
};

constexpr size_t kMostTopRows = 200;

std::chrono::milliseconds interval_of(const TopOptions& options, double otherwise) {
  const double seconds = options.interval.value_or(otherwise);
  if (seconds < 0.5 || seconds > 30) throw Error(Code::invalid_argument, "--interval must be from 0.5 to 30");
  return std::chrono::milliseconds(std::llround(seconds * 1000));
}

int print_top_once(const Client& client, const TopOptions& options) {
  const std::chrono::milliseconds interval = interval_of(options, 1);
  Sampler sampler(client, options);
  const TopSample before = sampler.take(options.order, kMostTopRows);
  std::this_thread::sleep_for(interval);
  const TopSample now = sampler.take(options.order, kMostTopRows);
  print(options.is_json ? format_json({{"status", now.status}, {"live", now.live}, {"failed", now.failed}})
                        : format_top(before, now, SIZE_MAX));
  return 0;
}

// False for a key that ends the program.
bool obey_keys(std::string& order) {
  std::array<char, 16> keys{};
  const ssize_t count = ::read(STDIN_FILENO, keys.data(), keys.size());
  for (const char key : std::string_view(keys.data(), std::max<ssize_t>(count, 0))) {
    if (key == 'q' || key == '\x04') return false;
    order = key == 'c' ? "cpu" : key == 'm' ? "memory" : key == 'n' ? "newest" : order;
  }
  return count > 0;
}

int watch_top(const Client& client, const TopOptions& options) {
  const std::chrono::milliseconds interval = interval_of(options, 2);
  std::string order = options.order;
  Sampler sampler(client, options);
  TopSample before = sampler.take(order, kMostTopRows);  // So a wrong endpoint or token is an error as ever.
  TopSample now = before;

  Interruptions interruptions;
  const TerminalModes modes;
  const Interruptions::Cleanup cleanup(interruptions, [&](bool /*is_interrupted*/) {
    modes.restore();
    print("\x1b[?7h\x1b[?25h\x1b[?1049l");
  });
  modes.take_single_keys();
  print("\x1b[?1049h\x1b[?25l\x1b[?7l");  // The other screen, with no cursor and no wrapping.
  for (std::string trouble;;) {
    const json::object size = window_size();
    const size_t rows = size.empty() ? 24 : size.at("rows").to_number<size_t>();
    const size_t columns = size.empty() ? 80 : size.at("columns").to_number<size_t>();
    const std::string text = fmt::format("dsec top, by {}    c: cpu  m: memory  n: newest  q: quit\n{}\n{}",
                                         order, printable(trouble), format_top(before, now, rows / 6));
    print("\x1b[H" + boost::replace_all_copy(fit_to_screen(text, rows, columns - 1), "\n", "\x1b[K\n") +
          "\x1b[J");
    if (wait_readable(STDIN_FILENO, interval) && !obey_keys(order)) return 0;
    try {
      before = std::exchange(now, sampler.take(order, std::clamp<size_t>(rows, 1, kMostTopRows)));
      trouble.clear();
    } catch (const Error& error) {
      if (!error.retryable()) throw;
      trouble = std::string("Out of date: ") + error.what();
    }
  }
}

}  // namespace

void add_top_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<TopOptions>();
  CLI::App& top = *app.add_subcommand("top", "Watch the nodes and the busiest sandboxes");
  add_text(top, "--job", "NAME", options->job, "Only sandboxes of this job");
  add_text(top, "--search", "WORDS", options->text,
           "Only those with these in their id, image, job or labels");
  top.add_option("--sort", options->order, "Their order (default cpu)")
      ->transform(CLI::IsMember({"cpu", "memory", "newest"}, CLI::ignore_case));
  add_number(top, "--interval", "SECONDS", options->interval,
             "Between two looks (default 2, or 1 for --once)");
  top.add_flag("--once", options->is_once, "Print one view, as with no terminal");
  top.add_flag("--json", options->is_json, "Print one view as a JSON object");
  top.callback([&action, options] {
    action = [options](const Client& client) {
      const bool has_terminal = ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1;
      return (options->is_once || options->is_json || !has_terminal ? print_top_once : watch_top)(client,
                                                                                                  *options);
    };
  });
}

}  // namespace dsec::cli
