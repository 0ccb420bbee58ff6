#include "e2b/visit.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace dsec::e2b {
namespace {

bool asks_for_nothing(const json::value& value) {
  return value == false || value == 0 || value == "" || value == json::array() || value == json::object();
}

}  // namespace

std::string Visit::query(std::string_view name) const {
  return exchange.request().query_value(name).value_or("");
}

void Visit::allow_queries(std::initializer_list<std::string_view> names) const {
  for (const auto& [name, value] : exchange.request().query) {
    if (std::ranges::count(names, name) == 0) throw unsupported("the parameter " + quote(name));
  }
}

Ask Visit::ask(const char* method, std::initializer_list<std::string> rest) const {
  return foreign::ask_sandbox(method, subject, rest);
}

Task<Fields> Visit::read_fields() const {
  const std::string text = co_await exchange.read_json(nullptr, kMostMessageBytes);
  co_return Fields(foreign::parse_object(text, "the request's body"), "the request");
}

Task<> Visit::answer(int status, const json::value& body) const {
  const std::string text = json::serialize(body);
  co_await exchange.respond(status, "application/json", text);
}

Error unsupported(std::string_view option, std::string_view advice) {
  return {Code::unsupported,
          fmt::format("dsec does not support {}{}{}", option, advice.empty() ? "" : ": ", advice)};
}

void refuse_field(Fields& fields, std::string_view name, std::string_view advice) {
  const json::value* const given = fields.find(name);
  if (given != nullptr && !asks_for_nothing(*given)) throw unsupported(name, advice);
}

void refuse_false(Fields& fields, std::string_view name, std::string_view advice) {
  bool value = true;
  fields.take(name, value);
  if (!value) throw unsupported(fmt::format("{}=false", name), advice);
}

Fields fields_within(Fields& fields, std::string_view name) {
  const json::value* const given = fields.find(name);
  return {given != nullptr ? *given : json::value(json::object()), name};
}

}  // namespace dsec::e2b
