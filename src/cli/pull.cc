#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/image_lookup.h"
#include "cli/puller.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr int64_t kDefaultJobs = 4;
constexpr int64_t kMaxJobs = 64;
constexpr size_t kMaxFailuresNamed = 10;

struct Outcome {
  std::string status = "not_tried";
  json::value image;
  std::optional<Error> error;
};

json::value to_json(const Error& error) {
  return {{"code", name_of(error.code())},
          {"message", error.what()},
          {"fault", name_of(error.fault())},
          {"retryable", error.retryable()}};
}

// The node's messages begin with where it pulled from, which for a full name is just that.
Error named_once(const Error& error, const std::string& name) {
  return std::string_view(error.what()).starts_with("pull " + name + ":") ? error : error.within(name);
}

// What every later image would meet too.
bool is_fatal(const Error& error) {
  return error.code() == Code::unavailable || error.code() == Code::unauthenticated;
}

// Works through a list, on any number of threads.
class Batch {
 public:
  Batch(const Client& client, const PullOptions& options)
      : client_(client), options_(options), locations_(locate_all(client, options.names, options.file)) {}

  void work() {
    try {
      while (const auto index = take_next()) finish(*index, pull(*index));
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
      next_ = locations_.size();
    }
  }

  // When all work is over. Returns the exit code.
  int sum_up() {
    status_.clear();
    if (failure_) std::rethrow_exception(failure_);
    if (options_.json) print(format_json(listing()));
    if (locations_.size() != 1) report(summary());
    return failed_.empty() ? 0 : kExitFailure;
  }

 private:
  std::optional<size_t> take_next() {
    const std::lock_guard lock(mutex_);
    if (next_ == locations_.size()) return std::nullopt;
    under_way_[next_] = {};
    draw();
    return next_++;
  }

  Outcome pull(size_t index) {
    try {
      if (options_.missing) {
        // A digest may find a tag's image, which would not outlast the tag.
        json::value image = find_image(client_, locations_[index].name);
        if (!image.is_null() && text_at(image, "name") == locations_[index].name)
          return {"present", std::move(image)};
      }
      const json::value pulled = puller_.pull(locations_[index], [&](const PullProgress& progress) {
        const std::lock_guard lock(mutex_);
        under_way_[index] = progress;
        draw();
      });
      return {pulled.at("is_new").as_bool() ? "pulled" : "current", pulled.at("image")};
    } catch (const Error& error) {
      return {.status = "failed", .error = error};
    }
  }

  void finish(size_t index, Outcome outcome) {
    const std::lock_guard lock(mutex_);
    const std::string& name = locations_[index].name;
    status_.clear();
    if (outcome.error) {
      report(named_once(*outcome.error, name));
      failed_.push_back(name);
      if (is_fatal(*outcome.error)) next_ = locations_.size();
    } else if (!options_.json) {
      print(printable(fmt::format("{} {} {}", name, text_at(outcome.image, "digest"), outcome.status)) +
            '\n');
      outcome.image = nullptr;
    }
    outcomes_[index] = std::move(outcome);
    ++finished_;
    under_way_.erase(index);
    draw();
  }

  void draw() {
    if (under_way_.empty()) return;
    PullProgress sum;
    for (const auto& [index, progress] : under_way_) {
      sum.bytes_done += progress.bytes_done;
      sum.bytes_total += progress.bytes_total;
      sum.layers_done += progress.layers_done;
      sum.layers_total += progress.layers_total;
    }
    std::string line = describe_pull(locations_[under_way_.begin()->first].name, sum);
    if (under_way_.size() > 1) line += fmt::format(" and {} more", under_way_.size() - 1);
    status_.show(locations_.size() == 1 ? line
                                        : fmt::format("[{}/{}] {}", finished_, locations_.size(), line));
  }

  json::value listing() {
    json::array items;
    for (size_t i = 0; i < locations_.size(); ++i) {
      json::object& item = items.emplace_back(json::object()).get_object();
      item["name"] = locations_[i].name;
      item["status"] = outcomes_[i].status;
      item["image"] = std::move(outcomes_[i].image);
      item["error"] = outcomes_[i].error ? to_json(*outcomes_[i].error) : nullptr;
    }
    return items;
  }

  std::string summary() const {
    std::string text = fmt::format("{} images", locations_.size());
    for (std::string status : {"pulled", "current", "present", "not_tried", "failed"}) {
      const auto count = std::ranges::count(outcomes_, status, &Outcome::status);
      std::ranges::replace(status, '_', ' ');
      if (count > 0) text += fmt::format(", {} {}", count, status);
    }
    for (size_t i = 0; i < std::min(failed_.size(), kMaxFailuresNamed); ++i)
      text += (i == 0 ? ": " : ", ") + failed_[i];
    return failed_.size() > kMaxFailuresNamed ? text + ", ..." : text;
  }

  const Client& client_;
  const PullOptions& options_;
  const std::vector<Location> locations_;
  Puller puller_{client_, options_};

  std::mutex mutex_;  // For all below, and the output.
  size_t next_ = 0;
  size_t finished_ = 0;
  std::map<size_t, PullProgress> under_way_;
  std::vector<Outcome> outcomes_{locations_.size()};
  std::vector<std::string> failed_;
  std::exception_ptr failure_;
  StatusLine status_;
};

}  // namespace

int pull_images(const Client& client, const PullOptions& options) {
  const int64_t jobs = options.jobs.value_or(kDefaultJobs);
  if (jobs < 1 || jobs > kMaxJobs)
    throw Error(Code::invalid_argument, fmt::format("--jobs must be from 1 to {}, not {}", kMaxJobs, jobs));
  if (options.names.empty() && !options.file)
    throw Error(Code::invalid_argument, "IMAGE or --file is required; see `dsec image pull --help`");
  Batch batch(client, options);
  std::vector<std::jthread> workers(jobs);
  for (std::jthread& worker : workers) worker = std::jthread([&] { batch.work(); });
  workers.clear();
  return batch.sum_up();
}

}  // namespace dsec::cli
