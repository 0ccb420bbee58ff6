// The part of Context that reads a request's target.

#include <fmt/format.h>

#include "api/route.h"
#include "base/text.h"

namespace dsec::api {

std::optional<std::string> Context::query(std::string_view name) const {
  std::optional<std::string> found;
  for (const auto& [key, value] : exchange.request().query) {
    if (key != name) continue;
    if (found) throw Error(Code::invalid_argument, "the query gives " + quote(name) + " twice");
    found = value;
  }
  return found;
}

std::string Context::required_query(std::string_view name) const {
  auto value = query(name);
  if (!value) throw Error(Code::invalid_argument, "the query lacks " + quote(name));
  return std::move(*value);
}

bool Context::flag(std::string_view name, bool otherwise) const {
  const auto value = query(name);
  if (!value) return otherwise;
  if (value == "true" || value == "false") return value == "true";
  throw Error(Code::invalid_argument, fmt::format("{} must be true or false, not {}", name, quote(*value)));
}

std::optional<uint64_t> Context::bytes(std::string_view name) const {
  const auto value = query(name);
  if (!value) return std::nullopt;
  if (const auto number = parse_number<uint64_t>(*value)) return number;
  throw Error(Code::invalid_argument,
              fmt::format("{} must be a number of bytes, not {}", name, quote(*value)));
}

void Context::stream_as_asked(std::string_view plain_type) const {
  const bool wants_frames = exchange.request().accept.find(kFramesType) != std::string::npos;
  reply.stream_as(wants_frames ? kFramesType : plain_type);
}

std::string Context::project_named(std::string_view text) const {
  return text == "-" ? caller.project() : iam::parse_path(text);
}

}  // namespace dsec::api
