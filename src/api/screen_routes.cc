#include <array>

#include "api/body.h"
#include "api/route.h"
#include "codec/fields.h"
#include "node/screen.h"

namespace dsec::api {
namespace {

async::Task<> show_screen(Context& context) {
  const auto call = co_await context.call();
  const std::string png = co_await node::take_screenshot(*call);
  co_await context.reply.bytes("image/png", png);
}

node::InputSpec parse_input(std::string_view text) {
  Fields fields(text);
  node::InputSpec spec;
  fields.require("action", spec.action);
  fields.take("id", spec.id);
  fields.take("text", spec.text);
  fields.take("keys", spec.keys);
  fields.take("x", spec.x);
  fields.take("y", spec.y);
  fields.take("to_x", spec.to_x);
  fields.take("to_y", spec.to_y);
  fields.take("button", spec.button);
  fields.take("count", spec.count);
  fields.take("down", spec.down);
  fields.take("right", spec.right);
  fields.require_no_others();
  return spec;
}

async::Task<> act(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const node::InputSpec spec = parse_input(text);
  const auto call = co_await context.call();
  co_await node::send_input(*call, spec);
  co_await context.reply.no_content();
}

constexpr std::array kScreenRoutes{
    Route{"GET", "v1/sandboxes/*/screen", "", show_screen, on_sandbox(Right::sandbox_exec)},
    Route{"POST", "v1/sandboxes/*/input", "", act, on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> screen_routes() { return kScreenRoutes; }

}  // namespace dsec::api
