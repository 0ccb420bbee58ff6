#include "codec/request_json.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::codec {
namespace {

// Or one more for each list or object that is empty.
size_t count_values(std::string_view text) {
  size_t values = 1;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char each = text[at];
    if (each == '"') is_in_string = !is_in_string;
    if (is_in_string && each == '\\') ++at;
    if (!is_in_string && (each == ',' || each == '[' || each == '{')) ++values;
  }
  return values;
}

}  // namespace

boost::json::value parse_request_json(std::string_view text, std::string_view what, JsonBounds bounds) {
  if (text.size() > bounds.values && count_values(text) > bounds.values)
    throw Error(Code::limit_exceeded,
                fmt::format("the JSON of {} holds at most {} values", what, bounds.values));
  boost::system::error_code error;
  boost::json::parse_options options;
  options.max_depth = bounds.depth;
  boost::json::value parsed = boost::json::parse(without_bom(text), error, {}, options);
  if (error == boost::json::error::too_deep)
    throw Error(Code::invalid_argument,
                fmt::format("the JSON of {} nests at most {} deep", what, bounds.depth));
  if (error)
    throw Error(Code::invalid_argument,
                fmt::format("{} is not valid JSON in UTF-8: {}", what, error.message()));
  return parsed;
}

}  // namespace dsec::codec
