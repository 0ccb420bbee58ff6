#include "cli/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/nowide/utf/utf.hpp>
#include <ctime>

namespace dsec::cli {
namespace {

namespace json = boost::json;
namespace utf = boost::nowide::utf;

bool steers_terminal(utf::code_point point) {
  const bool control = point < 0x20 || (point >= 0x7f && point <= 0x9f);
  const bool reorders = (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return control || reorders;
}

size_t width_of(std::string_view text) { return std::ranges::count_if(text, utf::utf_traits<char>::is_lead); }

void append_json(std::string& text, const json::value& value, const std::string& indent) {
  const std::string deeper = indent + "  ";
  std::string_view separator = "\n";
  if (value.is_object() && !value.get_object().empty()) {
    text += '{';
    for (const auto& member : value.get_object()) {
      text.append(std::exchange(separator, ",\n")).append(deeper);
      text += printable(json::serialize(member.key())) + ": ";
      append_json(text, member.value(), deeper);
    }
    text += '\n' + indent + '}';
  } else if (value.is_array() && !value.get_array().empty()) {
    text += '[';
    for (const json::value& element : value.get_array()) {
      text.append(std::exchange(separator, ",\n")).append(deeper);
      append_json(text, element, deeper);
    }
    text += '\n' + indent + ']';
  } else if (value.is_double()) {
    text += fmt::format("{:.16g}", value.get_double());  // Boost would write 0.5 as 5E-1.
  } else {
    text += printable(json::serialize(value));  // Its \u escapes are JSON's too.
  }
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (auto next = text.begin(); next != text.end();) {
    const auto first = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(*first));
      next = first + 1;
    } else if (steers_terminal(point)) {
      result += fmt::format("\\u{:04x}", point);
    } else {
      result.append(first, next);
    }
  }
  return result;
}

std::string format_table(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  return format_table(rows, widths);
}

std::string format_table(const std::vector<Row>& rows, std::vector<size_t>& widths) {
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(printable(row[i])));
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      line += cell + std::string(widths[i] - width_of(cell) + 2, ' ');
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::string format_json(const json::value& value) {
  std::string text;
  append_json(text, value, "");
  return text + '\n';
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string format_age(double unix_seconds) {
  const double seconds = std::max(0.0, static_cast<double>(std::time(nullptr)) - unix_seconds);
  if (seconds < 120) return fmt::format("{:.0f}s ago", seconds);
  if (seconds < 2 * 3600) return fmt::format("{:.0f}m ago", seconds / 60);
  if (seconds < 48 * 3600) return fmt::format("{:.0f}h ago", seconds / 3600);
  return fmt::format("{:.0f}d ago", seconds / (24 * 3600));
}

}  // namespace dsec::cli
