#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <set>

#include "cli/answers.h"
#include "cli/jobs.h"
#include "cli/reconnect.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr int kLongestPollSeconds = 20;  // Proxies cut a request that is silent for long.

std::string detail_of(const json::value& result) {
  if (const json::value& error = result.at("error"); !error.is_null()) {
    const std::string message = text_at(error, "message");
    return fmt::format("{} fault: {} [{}]", text_at(error, "fault"), message.substr(0, message.find('\n')),
                       text_at(error, "code"));
  }
  if (result.as_object().contains("reason")) return text_at(result, "reason");
  std::string codes;
  for (const char* const part : {"run", "verdict"}) {
    const json::value* const exit = result.as_object().if_contains(part);
    if (exit == nullptr || exit->at("exit_code") == 0) continue;
    codes += fmt::format("{}{} exited with {}", codes.empty() ? "" : ", ", part,
                         exit->at("exit_code").to_number<int>());
  }
  return codes;
}

// No reward is not a reward of 0, and an empty cell would let `awk` take the next one for it.
Row result_row(const json::value& result) {
  const std::string status = text_at(result, "status");
  const json::value& reward = result.at("reward");
  return {text_at(result, "name"),
          status,
          status == "completed" && reward.is_number() ? fmt::format("{}", reward.to_number<double>()) : "-",
          std::to_string(result.at("model_calls").to_number<uint64_t>()),
          format_age(result.at("finished_at").to_number<double>()),
          detail_of(result)};
}

// A listing that is printed in parts, since results may be large, and long in coming.
class ResultListing {
 public:
  explicit ResultListing(const JobOptions& options) : options_(options) {}

  void add(const json::value& result) {
    const bool is_first = seen_.empty();
    // A node that has restarted begins again.
    if (!seen_.emplace(text_at(result, "name"), result.at("submitted_at").to_number<double>()).second) return;
    if (options_.list.quiet) {
      rows_.push_back({text_at(result, "name")});
    } else if (!options_.list.json) {
      if (is_first) add_heading();
      rows_.push_back(result_row(result));
    } else if (options_.follow) {
      print(printable(json::serialize(result)) + '\n');
    } else {
      const std::string array = format_json(json::array(1, result));
      print((is_first ? "[" : ",") + array.substr(1, array.rfind("\n]") - 1));
    }
  }

  void flush() { print(format_table(std::exchange(rows_, {}), widths_)); }

  void finish() {
    if (options_.list.json) return print(seen_.empty() ? "[]\n" : "\n]\n");
    if (seen_.empty() && !options_.list.quiet) add_heading();
    flush();
  }

 private:
  void add_heading() { rows_.push_back({"NAME", "STATUS", "REWARD", "CALLS", "FINISHED", "DETAIL"}); }

  const JobOptions& options_;
  std::set<std::pair<std::string, double>> seen_;
  std::vector<Row> rows_;
  std::vector<size_t> widths_;
};

}  // namespace

int list_results(const Client& client, const JobOptions& options) {
  const std::string target = fmt::format("{}/results?follow={}", job_target(options.job), options.follow);
  ResultListing listing(options);
  std::string cursor;
  for (bool is_caught_up = false;;) {
    const json::value page = call_persistently(
        client, "GET",
        fmt::format("{}&cursor={}&wait={}", target, escape(cursor), is_caught_up ? kLongestPollSeconds : 0));
    cursor = text_at(page, "cursor");
    for (const json::value& result : page.at("results").as_array()) listing.add(result);
    is_caught_up = page.at("results").as_array().empty();
    const bool is_over = page.at("left").to_number<uint64_t>() == 0 || (is_caught_up && !options.wait);
    if (is_over && !options.follow) break;
    if (is_caught_up) listing.flush();
  }
  listing.finish();
  return 0;
}

}  // namespace dsec::cli
