#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "api/body.h"
#include "api/route.h"
#include "api/run_id.h"
#include "base/text.h"
#include "codec/fields.h"
#include "node/port_request.h"
#include "node/port_tunnel.h"
#include "node/ports.h"

namespace dsec::api {
namespace {

using async::Task;

uint16_t port_of(const Context& context) {
  const uint16_t port = parse_number<uint16_t>(context.part).value_or(0);
  if (port == 0)
    throw Error(Code::invalid_argument, "port must be from 1 to 65535, not " + quote(context.part));
  return port;
}

node::PortRequest parse_port_request(uint16_t port, std::string_view text) {
  node::PortRequest request{.port = port};
  int64_t body_size = 0;
  Fields fields(text);
  fields.take("method", request.head.method);
  fields.take("path", request.head.path);
  fields.take("headers", request.head.headers);
  fields.take("body_size", body_size);
  fields.take("timeout", request.timeout);
  fields.require_no_others();
  if (body_size < 0) throw Error(Code::invalid_argument, "body_size must not be negative");
  request.head.body_size = body_size;
  return request;
}

Task<> send_preface(Reply& reply, const http::ResponseHead& head) {
  boost::json::array headers;
  for (const auto& [name, value] : head.headers) headers.push_back(boost::json::array{name, value});
  const boost::json::object preface{{"status", head.status}, {"reason", head.reason}, {"headers", headers}};
  const std::string text = boost::json::serialize(preface);
  co_await reply.preface(text);
}

Task<> request(Context& context) {
  const uint16_t port = port_of(context);
  std::string read_beyond;
  const std::string line = co_await read_json_line(context.exchange, read_beyond);
  const node::PortRequest request = parse_port_request(port, line);
  PrefixedInput body(std::move(read_beyond), &context.exchange);

  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  const node::PortResponse response{[&reply](const auto& head) { return send_preface(reply, head); },
                                    reply.data()};
  const auto call = co_await context.call();
  co_await request_port(*call, request, body, response);
  co_await reply.finish();
}

Task<> tunnel(Context& context) {
  const uint16_t port = port_of(context);
  if (!context.exchange.request().wants_tunnel || context.exchange.has_unread_body()) {
    throw Error(Code::invalid_argument,
                "a tunnel is asked for with the header \"Upgrade: tcp\", and no body");
  }
  const bool offers_socket = context.flag("offer", false);
  const bool is_accountable = context.flag("accountable", false);
  const auto reset = is_accountable ? node::InnerReset::becomes_end : node::InnerReset::passes;
  const auto call = co_await context.call();
  Fd inside = co_await connect_port(*call, port);
  std::string read_beyond;
  async::Stream* const client = co_await context.exchange.switch_protocol(read_beyond);
  if (is_accountable) {
    std::array<std::string_view, 1> greeting{run_id()};
    co_await client->write(greeting);
  }
  if (offers_socket)
    co_return co_await offer_tunnel(*call, *client, std::move(inside), reset,
                                    !context.caller.is_administrator());
  co_await run_tunnel(*call, *client, std::move(inside), reset, read_beyond);
}

constexpr std::array kPortRoutes{
    Route{"POST", "v1/sandboxes/*/ports/*/request", "", request, on_sandbox(Right::sandbox_exec)},
    Route{"GET", "v1/sandboxes/*/ports/*/tunnel", "offer accountable", tunnel,
          on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> port_routes() { return kPortRoutes; }

}  // namespace dsec::api
