#include "codec/fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "base/error.h"
#include "base/text.h"
#include "codec/request_json.h"

namespace dsec::codec {
namespace {

namespace json = boost::json;

Error wrong_type(std::string_view name, std::string_view wanted, const json::value& given) {
  return {Code::invalid_argument,
          fmt::format("{} must be {}, not {}", name, wanted,
                      quote(given.is_string() ? std::string(given.get_string()) : json::serialize(given)))};
}

}  // namespace

Fields::Fields(std::string_view text) : Fields(parse_request_json(text), "the request") {}

Fields::Fields(json::value value, std::string_view name) {
  if (!value.is_object()) throw wrong_type(name, "a JSON object", value);
  object_ = std::move(value.get_object());
}

void Fields::require(std::string_view name, std::string& value) {
  const json::value* const given = find(name);
  if (given == nullptr) throw Error(Code::invalid_argument, fmt::format("the request lacks {}", name));
  convert(name, *given, value);
}

const json::value* Fields::find(std::string_view name) {
  known_.push_back(name);
  const json::value* given = object_.if_contains(name);
  return given == nullptr || given->is_null() ? nullptr : given;
}

void Fields::take_secret(std::string_view name, std::map<std::string, std::string>& value) try {
  take(name, value);
} catch (const Error&) {
  throw Error(Code::invalid_argument, fmt::format("{} must be an object of strings", name));
}

void Fields::require_no_others() const {
  for (const auto& field : object_) {
    if (std::ranges::count(known_, std::string_view(field.key())) > 0) continue;
    throw Error(Code::invalid_argument, fmt::format("unknown field {}; the fields are {}", quote(field.key()),
                                                    fmt::join(known_, ", ")));
  }
}

void Fields::convert(std::string_view name, const Json& given, std::string& value) {
  if (!given.is_string()) throw wrong_type(name, "a string", given);
  value = given.get_string();
}

void Fields::convert(std::string_view name, const Json& given, int64_t& value) {
  boost::system::error_code error;
  value = given.to_number<int64_t>(error);
  if (error) throw wrong_type(name, "a whole number of 64 bits", given);
}

void Fields::convert(std::string_view name, const Json& given, bool& value) {
  if (!given.is_bool()) throw wrong_type(name, "true or false", given);
  value = given.get_bool();
}

void Fields::convert(std::string_view name, const Json& given, double& value) {
  if (!given.is_number()) throw wrong_type(name, "a number", given);
  value = given.to_number<double>();
}

void Fields::convert(std::string_view name, const Json& given, std::vector<std::string>& value) {
  if (!given.is_array()) throw wrong_type(name, "a list of strings", given);
  const std::string each = fmt::format("each item of {}", name);
  for (const Json& item : given.get_array()) convert(each, item, value.emplace_back());
}

void Fields::convert(std::string_view name, const Json& given, std::map<std::string, std::string>& value) {
  if (!given.is_object()) throw wrong_type(name, "an object of strings", given);
  for (const auto& field : given.get_object()) {
    convert(fmt::format("{}[{}]", name, quote(field.key())), field.value(), value[std::string(field.key())]);
  }
}

void Fields::convert(std::string_view name, const Json& given, std::map<std::string, bool>& value) {
  if (!given.is_object()) throw wrong_type(name, "an object whose values are true or false", given);
  for (const auto& field : given.get_object()) {
    convert(fmt::format("{}[{}]", name, quote(field.key())), field.value(), value[std::string(field.key())]);
  }
}

void Fields::convert(std::string_view name, const Json& given,
                     std::vector<std::pair<std::string, std::string>>& value) {
  if (!given.is_array()) throw wrong_type(name, "a list of pairs", given);
  const std::string each = fmt::format("each item of {}", name);
  for (const Json& item : given.get_array()) {
    const json::array* const pair = item.if_array();
    if (pair == nullptr || pair->size() != 2 || !pair->front().is_string() || !pair->back().is_string()) {
      throw wrong_type(each, "a pair of strings", item);
    }
    value.emplace_back(pair->front().get_string(), pair->back().get_string());
  }
}

}  // namespace dsec::codec
