#include "docker/visit.h"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "base/units.h"

namespace dsec::docker {
namespace {

// As Docker reads a flag, and the ways in which its clients write an empty list or map.
bool asks_for_nothing(const std::string& value) {
  constexpr auto kNothings =
      std::to_array<std::string_view>({"", "0", "no", "false", "none", "null", "[]", "{}"});
  return std::ranges::count(kNothings, boost::to_lower_copy(value)) > 0;
}

}  // namespace

std::string Visit::query(std::string_view name) const {
  return exchange.request().query_value(name).value_or("");
}

std::vector<std::string> Visit::queries(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [given, value] : exchange.request().query) {
    if (given == name && !value.empty()) values.push_back(value);
  }
  return values;
}

bool Visit::flag(std::string_view name) const { return !asks_for_nothing(query(name)); }

void Visit::refuse_queries(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (flag(name)) throw unsupported(name);
  }
}

Task<json::object> Visit::read_body() const {
  const std::string text = co_await exchange.read_json(nullptr, 2 * kMiB);
  co_return foreign::parse_object(text, "the request's body");
}

Task<> Visit::answer(int status, const json::value& body) const {
  const std::string text = json::serialize(body) + '\n';
  co_await exchange.respond(status, "application/json", text);
}

Task<> Visit::send_line(const json::object& object, bool is_last) const {
  const std::string text = json::serialize(object) + "\r\n";
  co_await exchange.send_piece("application/json", {}, text, is_last);
}

Objection conflict(std::string message) { return {409, std::move(message)}; }

Objection unsupported(std::string_view option, std::string_view advice) {
  return {400, fmt::format("dsec does not support {}{}{}", option, advice.empty() ? "" : ": ", advice)};
}

}  // namespace dsec::docker
