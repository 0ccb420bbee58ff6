#include <array>
#include <boost/json/serialize.hpp>

#include "api/body.h"
#include "api/fields.h"
#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"

namespace dsec::api {
namespace {

using async::Task;

node::Filter filter_of(const Context& context) {
  node::Filter filter{.job = context.query("job")};
  for (const auto& [name, label] : context.exchange.request().query) {
    if (name != "label") continue;
    const size_t equals = label.find('=');
    if (equals == std::string::npos)
      throw Error(Code::invalid_argument, "label must be KEY=VALUE, not " + quote(label));
    filter.labels.emplace_back(label.substr(0, equals), label.substr(equals + 1));
  }
  return filter;
}

Task<> list_sandboxes(Context& context) {
  const bool with_ended = context.flag("all", false);
  const node::Filter filter = filter_of(context);
  const auto infos = co_await context.node.list(filter, with_ended);
  co_await context.reply.json(200, to_json(infos));
}

Task<> create(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const SandboxRequest request = parse_sandbox_request(text);
  const auto info =
      co_await context.node.create(request.spec, request.key, request.timeout, context.exchange.hangup());
  co_await context.reply.json(201, to_json(info));
}

Task<> inspect_sandbox(Context& context) {
  const auto info = co_await context.node.inspect(context.subject);
  co_await context.reply.json(200, to_json(info));
}

Task<> stop(Context& context) {
  const auto info = co_await context.node.stop(context.subject);
  co_await context.reply.json(200, to_json(info));
}

Task<> set_network_rules(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::optional<net::Rules> rules;
  fields.take("network_rules", rules);
  fields.require_no_others();
  if (!rules) throw Error(Code::invalid_argument, "network_rules is missing; give {} for no network");
  const auto info = co_await context.node.set_network_rules(context.subject, *rules);
  co_await context.reply.json(200, to_json(info));
}

Task<> network_refusals(Context& context) {
  const std::string list = co_await context.node.network_refusals(context.subject);
  const std::string text = R"({"refusals":)" + list + "}";
  co_await context.reply.json(200, text);
}

Task<> read_console(Context& context) {
  const auto sandbox = co_await context.node.require_live(context.subject);
  const std::string bytes = co_await sandbox->console();
  const std::string text = boost::json::serialize(boost::json::object{{"text", as_text(bytes)}});
  co_await context.reply.json(200, text);
}

Task<> stop_job(Context& context) {
  const auto infos = co_await context.node.stop_job(context.subject);
  co_await context.reply.json(200, to_json(infos));
}

template <node::Node::Change how>
Task<> change(Context& context) {
  const auto info = co_await context.node.change(context.subject, how);
  co_await context.reply.json(200, to_json(info));
}

template <node::Node::Change how>
Task<> change_job(Context& context) {
  const auto infos = co_await context.node.change_job(context.subject, how);
  co_await context.reply.json(200, to_json(infos));
}

constexpr std::array kSandboxRoutes{
    Route{"GET", "v1/sandboxes", "job label all", list_sandboxes},
    Route{"POST", "v1/sandboxes", "", create},
    Route{"GET", "v1/sandboxes/*", "", inspect_sandbox},
    Route{"DELETE", "v1/sandboxes/*", "", stop},
    Route{"POST", "v1/sandboxes/*/pause", "", change<&node::Sandbox::pause>},
    Route{"POST", "v1/sandboxes/*/resume", "", change<&node::Sandbox::resume>},
    Route{"GET", "v1/sandboxes/*/console", "", read_console},
    Route{"PUT", "v1/sandboxes/*/network/rules", "", set_network_rules},
    Route{"GET", "v1/sandboxes/*/network/refusals", "", network_refusals},
    Route{"POST", "v1/jobs/*/pause", "", change_job<&node::Sandbox::pause>},
    Route{"POST", "v1/jobs/*/resume", "", change_job<&node::Sandbox::resume>},
    Route{"POST", "v1/jobs/*/stop", "", stop_job},
};

}  // namespace

std::span<const Route> sandbox_routes() { return kSandboxRoutes; }

}  // namespace dsec::api
