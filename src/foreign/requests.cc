#include "foreign/requests.h"

#include <fmt/chrono.h>

#include <cmath>

#include "base/text.h"
#include "codec/request_json.h"

namespace dsec::foreign {

boost::json::object parse_object(std::string_view text, std::string_view what) {
  if (trim(text).empty()) return {};
  boost::json::value value = codec::parse_request_json(text, what);
  if (value.is_null()) return {};
  if (!value.is_object()) throw Error(Code::invalid_argument, fmt::format("{} must be a JSON object", what));
  return std::move(value.get_object());
}

std::optional<int64_t> number_in_query(const http::Request& request, std::string_view name) {
  const std::string text = request.query_value(name).value_or("");
  const std::optional<int64_t> found = parse_number<int64_t>(text);
  if (found || text.empty()) return found;
  throw Error(Code::invalid_argument, fmt::format("{} must be a whole number, not {}", name, quote(text)));
}

std::string text_at(const boost::json::value& object, std::string_view name) {
  const boost::json::value* const found = object.as_object().if_contains(name);
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

std::string message_of(const Error& error) {
  if (error.fault() != Fault::platform) return error.what();
  return fmt::format("dsec failed ({}): {}", name_of(error.code()), error.what());
}

std::string as_rfc_3339(double unix_seconds) {
  const double whole = std::floor(unix_seconds);
  return fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(static_cast<std::time_t>(whole)),
                     static_cast<int>((unix_seconds - whole) * 1e6));
}

}  // namespace dsec::foreign
