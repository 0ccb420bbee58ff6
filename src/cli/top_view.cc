#include "cli/top_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <map>
#include <span>

#include "base/text.h"
#include "cli/answers.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

double figure_at(const json::value& object, std::string_view key) {
  return object.at(key).to_number<double>();
}

std::string size_at(const json::value& object, std::string_view key) {
  return object.at(key).is_null() ? "" : format_bytes(object.at(key).to_number<uint64_t>());
}

// What has happened between two samples of all nodes that are in both, and did not restart.
struct Activity {
  Activity(const json::value& before, const json::value& now)
      : seconds(std::max(figure_at(now, "at") - figure_at(before, "at"), 0.001)) {
    std::map<std::string, const json::value*> earlier;
    for (const json::value& node : before.at("nodes").as_array())
      earlier[text_at(node, "id")] = &node.at("figures");
    for (const json::value& node : now.at("nodes").as_array()) {
      const json::value* const then = earlier[text_at(node, "id")];
      const json::value& figures = node.at("figures");
      if (then != nullptr && !then->is_null() && !figures.is_null() &&
          then->at("started_at") == figures.at("started_at"))
        add(*then, figures);
    }
  }

  void add(const json::value& then, const json::value& figures) {
    for (const char* const name : {"starts", "failed_starts", "requests", "fetched_bytes"})
      growth[""][name] += figure_at(figures, name) - figure_at(then, name);
    for (const char* const group : {"start_seconds", "ends", "failures"}) {
      for (const auto& each : figures.at(group).as_object())
        growth[group][each.key()] += each.value().to_number<double>() - figure_at(then.at(group), each.key());
    }
  }

  // Like "queue 1.2, images 0.3", the largest first.
  std::string parts(const char* group, double divisor, std::string_view unit) {
    std::vector<std::pair<double, std::string>> largest;
    for (const auto& [name, amount] : growth[group]) {
      if (amount / divisor >= 0.05) largest.emplace_back(amount / divisor, name);
    }
    std::ranges::sort(largest, std::greater());
    std::string text;
    for (const auto& [amount, name] : largest)
      text += fmt::format("{}{} {:.1f}{}", text.empty() ? "" : ", ", name, amount, unit);
    return text.empty() ? "none" : text;
  }

  double seconds;
  std::map<std::string, std::map<std::string, double>> growth;
};

std::string format_activity(Activity activity) {
  auto& plain = activity.growth[""];
  const double seconds = activity.seconds;
  const double starts = plain["starts"] + plain["failed_starts"];
  std::vector<Row> rows{
      {"Starts", fmt::format("{:.1f}/s, and {:.1f}/s failed", plain["starts"] / seconds,
                             plain["failed_starts"] / seconds)},
      {"Each spent", starts > 0 ? activity.parts("start_seconds", starts / 1000, " ms") : "none"},
      {"Ends", activity.parts("ends", seconds, "/s")},
      {"Calls", fmt::format("{:.1f}/s; failed by fault: {}", plain["requests"] / seconds,
                            activity.parts("failures", seconds, "/s"))}};
  if (plain["fetched_bytes"] > 0)
    rows.push_back({"Store", format_bytes(static_cast<uint64_t>(plain["fetched_bytes"] / seconds)) + "/s"});
  return format_table(rows);
}

Row busy_node_row(const json::value& node) {
  Row row{text_at(node, "id"), text_at(node, "state")};
  const json::value& figures = node.at("figures");
  if (figures.is_null()) return row;
  const json::value& sandboxes = figures.at("sandboxes");
  const double memory = figure_at(figures, "memory_bytes");
  row.insert(row.end(),
             {text_at(figures, "host"), json::serialize(sandboxes.at("running")),
              json::serialize(sandboxes.at("paused")), json::serialize(sandboxes.at("creating")),
              fmt::format("{:.1f}/{}", figure_at(figures, "load"), figure_at(figures, "cores")),
              fmt::format("{:.0f}% of {}", 100 * (1 - figure_at(figures, "available_bytes") / memory),
                          size_at(figures, "memory_bytes"))});
  return row;
}

// Those in trouble first, and then the fullest.
std::string format_nodes(const json::value& status, size_t most) {
  std::vector<const json::value*> nodes;
  for (const json::value& node : status.at("nodes").as_array()) nodes.push_back(&node);
  std::ranges::stable_sort(nodes, std::greater(), [](const json::value* node) {
    const json::value& figures = node->at("figures");
    if (figures.is_null()) return std::tuple(true, true, 0.0);
    return std::tuple(false, !figures.at("hindrance").is_null(),
                      figure_at(figures.at("sandboxes"), "running"));
  });
  std::vector<Row> rows{{"NODE", "STATE", "HOST", "RUNNING", "PAUSED", "STARTING", "LOAD", "MEMORY"}};
  std::string hindrances;  // On lines of their own, which a narrow terminal doesn't cut.
  for (const json::value* const node : std::span(nodes).first(std::min(most, nodes.size()))) {
    rows.emplace_back(busy_node_row(*node)).resize(rows.front().size());
    const json::value& figures = node->at("figures");
    if (!figures.is_null() && !figures.at("hindrance").is_null())
      hindrances +=
          format_table({{rows.back().front(), "holds starts up: " + text_at(figures, "hindrance")}});
  }
  return format_table(rows) + (nodes.size() > most ? fmt::format("and {} more\n", nodes.size() - most) : "") +
         hindrances;
}

std::string format_failed(const json::value& found) {
  std::vector<Row> rows{{"FAILED", "ENDED", "JOB", "WHY"}};
  for (const json::value& each : found.at("sandboxes").as_array()) {
    rows.push_back({text_at(each, "id"), format_age(figure_at(each, "ended_at")), text_at(each, "job"),
                    text_at(each, "end_reason") + ": " + text_at(each, "end_message")});
  }
  return rows.size() > 1 ? format_table(rows) + '\n' : "";
}

std::string format_live(const json::value& found) {
  std::vector<Row> rows{{"SANDBOX", "STATE", "CPU", "MEMORY", "CREATED", "PROJECT", "JOB", "IMAGE"}};
  for (const json::value& each : found.at("sandboxes").as_array()) {
    rows.push_back(
        {text_at(each, "id"), text_at(each, "state"),
         each.at("cpu_cores").is_null() ? "" : fmt::format("{:.0f}%", 100 * figure_at(each, "cpu_cores")),
         size_at(each, "memory_bytes"), format_age(figure_at(each, "created_at")), text_at(each, "project"),
         text_at(each, "job"), text_at(each, "container_image")});
  }
  const double missing = figure_at(found, "unanswered_nodes");
  return fmt::format("Live sandboxes: {}{}\n", figure_at(found, "matches"),
                     missing > 0 ? fmt::format("; nodes that did not answer: {}", missing) : "") +
         format_table(rows);
}

}  // namespace

std::string format_top(const TopSample& before, const TopSample& now, size_t most_nodes) {
  std::string text;
  if (!now.status.is_null()) {
    text +=
        format_activity(Activity(before.status.is_null() ? now.status : before.status, now.status)) + '\n';
    text += format_nodes(now.status, most_nodes) + '\n';
  }
  if (!now.live.is_null()) text += format_failed(now.failed) + format_live(now.live);
  return text;
}

std::string fit_to_screen(std::string_view text, size_t rows, size_t columns) {
  std::string fitted;
  for (const std::string_view line : split(trim(text), '\n')) {
    if (rows-- == 0) break;
    size_t characters = 0;
    const auto is_past_edge = [&](char byte) { return (byte & 0xc0) != 0x80 && ++characters > columns; };
    if (!fitted.empty()) fitted += '\n';
    fitted.append(line.begin(), std::ranges::find_if(line, is_past_edge));
  }
  return fitted;
}

}  // namespace dsec::cli
