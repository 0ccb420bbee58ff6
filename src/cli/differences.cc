#include "cli/differences.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "cli/answers.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr size_t kShownLines = 5;

// In quotes, so that white space shows, and so that no output can pass for a line of the report.
void add_output_rows(std::vector<Row>& rows, std::string label, std::string_view output) {
  if (output.empty()) rows.push_back({"", label, "no more"});
  for (size_t count = 0; count < kShownLines && !output.empty(); ++count) {
    const size_t size = std::min(output.find('\n'), output.size() - 1) + 1;
    rows.push_back(
        {"", std::exchange(label, ""), json::serialize(json::string_view(output.substr(0, size)))});
    output.remove_prefix(size);
  }
  if (!output.empty()) rows.push_back({"", "", "..."});
}

// From the start of the line in which they part.
std::string describe_outputs(std::string_view expected, std::string_view actual) {
  const size_t shared = std::ranges::mismatch(expected, actual).in1 - expected.begin();
  if (expected == actual) return "  in bytes that are not text, or that the log did not keep\n";
  const size_t from = expected.substr(0, shared).rfind('\n') + 1;
  std::vector<Row> rows;
  add_output_rows(rows, "expected", expected.substr(from));
  add_output_rows(rows, "actual", actual.substr(from));
  return format_table(rows);
}

std::string describe_error(const json::value& error) {
  if (error.is_null()) return "none";
  return fmt::format("{} [{}]", text_at(error, "message"), text_at(error, "code"));
}

}  // namespace

std::string describe_difference(const json::value& difference) {
  const std::string field = printable(text_at(difference, "field"));
  const json::value& expected = difference.at("expected");
  const json::value& actual = difference.at("actual");
  const std::string place = fmt::format("line {}, {}: ", difference.at("number").to_number<uint64_t>(),
                                        printable(text_at(difference, "operation")));
  if (field == "dropped") return place + "can't be done, since the log lacks a part of it\n";
  if (field == "duration") {
    return place + fmt::format("cut off after {:.0f} seconds, where it had taken {:.1f}\n",
                               actual.to_number<double>(), expected.to_number<double>());
  }
  if (const json::value* const offset = difference.as_object().if_contains("offset")) {
    return place + fmt::format("{} differs at offset {}\n", field, offset->to_number<uint64_t>()) +
           describe_outputs(expected.as_string(), actual.as_string());
  }
  const auto shown = [&](const json::value& value) {
    return field == "error" ? describe_error(value) : json::serialize(value);
  };
  return place + field + " differs\n" +
         format_table({{"", "expected", shown(expected)}, {"", "actual", shown(actual)}});
}

}  // namespace dsec::cli
