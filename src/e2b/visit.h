#pragma once

#include <boost/json/object.hpp>

#include "codec/fields.h"
#include "e2b/settings.h"
#include "foreign/calls.h"
#include "foreign/requests.h"

namespace dsec::e2b {

namespace json = boost::json;
using async::Task;
using codec::Fields;
using foreign::Ask;
using foreign::text_at;
using Strings = std::map<std::string, std::string>;

// One request in E2B's protocol.
struct Visit {
  http::Exchange& exchange;
  foreign::Api& api;
  const Settings& settings;
  std::string token;    // The caller's. Empty for the administrator on a Unix socket.
  std::string subject;  // The sandbox or template that it is about.

  std::string header(std::string_view name) const { return exchange.header(name); }
  std::string query(std::string_view name) const;  // Empty if it is not given.
  std::optional<int64_t> number(std::string_view name) const {
    return foreign::number_in_query(exchange.request(), name);
  }
  void allow_queries(std::initializer_list<std::string_view> names) const;  // And refuse the others.

  Ask ask(const char* method, std::initializer_list<std::string> rest = {}) const;  // Of the sandbox.

  Task<Fields> read_fields() const;
  Task<> answer(int status, const json::value& body) const;
  Task<> answer_nothing() const { return exchange.respond(200, "application/json", "{}"); }
  Task<> no_content() const { return exchange.respond(204, {}, {}); }
};

inline constexpr size_t kMostMessageBytes = 16 << 20;

Error unsupported(std::string_view option, std::string_view advice = {});

// Unless it is left out, empty, false or 0.
void refuse_field(Fields& fields, std::string_view name, std::string_view advice = {});

// The same for one that asks for nothing when it is true.
void refuse_false(Fields& fields, std::string_view name, std::string_view advice = {});

Fields fields_within(Fields& fields, std::string_view name);  // None if it is left out.

}  // namespace dsec::e2b
