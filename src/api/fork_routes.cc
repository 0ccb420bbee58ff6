#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "api/body.h"
#include "api/messages.h"
#include "api/route.h"
#include "node/packing.h"

// The routes that make sandboxes or an image out of a sandbox.
namespace dsec::api {
namespace {

namespace json = boost::json;
using async::Task;

node::ForkSpec parse_fork(std::string_view text) {
  Fields fields(text);
  node::ForkSpec spec;
  fields.take("count", spec.count);
  fields.take("job", spec.job);
  fields.take("labels", spec.labels);
  fields.take("key", spec.key);
  fields.take("timeout", spec.timeout);
  fields.require_no_others();
  return spec;
}

Task<> fork_sandbox(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  node::ForkSpec spec = parse_fork(text);
  context.caller.require(Right::sandbox_create,
                         {context.place.project, spec.job ? spec.job : context.place.job});
  spec.principals = context.caller.chain().principals;
  spec.rollout = context.caller.rollout();
  spec.request_id = context.exchange.request().id;
  const auto infos = co_await context.node.fork(context.subject, spec, context.exchange.hangup());
  co_await context.reply.json(201, to_json(infos));
}

node::PackSpec parse_pack(std::string_view text, bool& keeps_env) {
  Fields fields(text);
  node::PackSpec spec;
  fields.take("name", spec.image.name);
  fields.take("exclude", spec.exclude);
  fields.take("keep", spec.keep);
  fields.take("memory", spec.memory);
  fields.take("env", spec.env);
  fields.take("keep_env", keeps_env);
  fields.take("entrypoint", spec.entrypoint);
  fields.take("cmd", spec.cmd);
  fields.require_no_others();
  return spec;
}

std::string describe(const node::Packed& packed, const std::string& viewer) {
  json::array left_out;
  for (const image::LeftOut& each : packed.left_out)
    left_out.push_back({{"path", as_text(each.path)}, {"reason", each.reason}, {"size_bytes", each.bytes}});
  json::array warnings;
  for (const std::string& each : packed.warnings) warnings.push_back(as_text(each));
  return json::serialize(json::object{{"image", json::parse(to_json(packed.image, viewer))},
                                      {"left_out", left_out},
                                      {"unlisted", packed.unlisted},
                                      {"warnings", warnings}});
}

Task<> pack(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  bool keeps_env = false;
  node::PackSpec spec = parse_pack(text, keeps_env);
  // Who can't run a command can't read them.
  if (keeps_env) context.caller.require(Right::sandbox_exec, context.place);
  spec.image = co_await context.images.make(spec.image.name);
  const auto sandbox = co_await context.node.require_live(context.subject);
  if (const node::Strings& own = sandbox->record().spec.env; keeps_env)
    spec.env.insert(own.begin(), own.end());
  const node::Packed packed = co_await node::pack(context.services, sandbox, spec, context.exchange.hangup());
  context.caller.deed.detail = packed.image.digest + " from " + context.subject;
  co_await context.reply.json(201, describe(packed, context.caller.project()));
}

constexpr std::array kForkRoutes{
    Route{"POST", "v1/sandboxes/*/fork", "", fork_sandbox, on_sandbox(Right::sandbox_fork)},
    Route{"POST", "v1/sandboxes/*/pack", "", pack, on_sandbox(Right::sandbox_download), "image.pack"},
};

}  // namespace

std::span<const Route> fork_routes() { return kForkRoutes; }

}  // namespace dsec::api
