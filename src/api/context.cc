// The part of Context that reads a request's target.

#include <fmt/format.h>
#include <fmt/ranges.h>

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

int64_t Context::number(const char* name, int64_t otherwise, int64_t least, int64_t most) const {
  const std::optional<std::string> text = query(name);
  const std::optional<int64_t> number = text ? parse_number<int64_t>(*text) : otherwise;
  if (!number)
    throw Error(Code::invalid_argument, std::string(name) + " must be a whole number, not " + quote(*text));
  node::require_range<int64_t>(name, *number, least, most);
  return *number;
}

void Context::stream_as_asked(std::string_view plain_type) const {
  const bool wants_frames = exchange.request().accept.find(kFramesType) != std::string::npos;
  reply.stream_as(wants_frames ? kFramesType : plain_type);
}

std::string Context::project_named(std::string_view text) const {
  return text == "-" ? caller.project() : iam::parse_path(text);
}

std::string Context::signed_for(std::string_view message, const std::string& project) const {
  std::vector<std::string> parts;
  const std::string actor = iam::actor_of(caller.chain().principals);
  if (caller.is_administrator() || iam::home_of(actor) == project) parts.push_back(actor);
  if (const std::string& id = exchange.request().id; !id.empty()) parts.push_back("in request " + id);
  return fmt::format("{}{}{}", message, parts.empty() ? "" : ": ", fmt::join(parts, ", "));
}

}  // namespace dsec::api
