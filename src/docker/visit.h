#pragma once

#include <boost/json/object.hpp>

#include "docker/settings.h"
#include "foreign/calls.h"
#include "foreign/requests.h"

namespace dsec::docker {

namespace json = boost::json;
using async::Task;
using foreign::Ask;
using foreign::ask_sandbox;
using foreign::message_of;
using foreign::text_at;

class PublishedPorts;
class UntoldFailures;

inline constexpr const char* kApiVersion = "1.44";
inline constexpr int kPlatformFailed = 125;

// One request in Docker's protocol.
struct Visit {
  http::Exchange& exchange;
  foreign::Api& api;
  const Settings& settings;
  PublishedPorts& ports;
  UntoldFailures& untold;
  std::string subject;  // The container, exec or image that the path names.

  std::string query(std::string_view name) const;  // Empty if it is not given.
  std::vector<std::string> queries(std::string_view name) const;
  bool flag(std::string_view name) const;
  std::optional<int64_t> number(std::string_view name) const {
    return foreign::number_in_query(exchange.request(), name);
  }
  void refuse_queries(std::initializer_list<std::string_view> names) const;  // Unless they ask for nothing.

  bool is_from_cli() const { return exchange.header("User-Agent").starts_with("Docker-Client"); }

  Task<json::object> read_body() const;
  Task<> answer(int status, const json::value& body) const;
  Task<> no_content() const { return exchange.respond(204, {}, {}); }
  Task<> send_line(const json::object& object, bool is_last = false) const;  // Of a response in pieces.
};

// Its message goes to the client as it is, since clients match Docker's wording.
struct Objection : Error {
  Objection(int http_status, std::string message)
      : Error(Code::invalid_argument, std::move(message)), status(http_status) {}

  int status;
};

Objection conflict(std::string message);
Objection unsupported(std::string_view option, std::string_view advice = {});

}  // namespace dsec::docker
