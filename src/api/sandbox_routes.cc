#include <fmt/ranges.h>

#include <array>
#include <boost/json/serialize.hpp>

#include "api/body.h"
#include "api/cluster.h"
#include "api/creations.h"
#include "api/guard.h"
#include "api/messages.h"
#include "base/text.h"
#include "codec/fields.h"

namespace dsec::api {
namespace {

using async::Task;

node::Filter filter_of(const Context& context) {
  node::Filter filter{.project = context.caller.project(), .job = context.query("job")};
  // Their jobs of that name are other jobs.
  filter.with_subprojects = !filter.job && context.flag("subprojects", true);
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
  auto infos = co_await context.node.list(filter, with_ended);
  std::erase_if(
      infos, [&](const auto& info) { return !context.caller.may(Right::sandbox_read, info.record.place()); });
  co_await context.reply.json(200, to_json(infos));
}

Task<> create(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const node::Start start(context.exchange.request().id);
  node::Creation creation = co_await plan_creation(context.caller, context.images, text);
  creation.start = start;
  require_lease(context, {creation.owner.project, creation.spec.job});
  std::shared_ptr<void> counted;
  if (context.errand != nullptr)
    counted = context.cluster->admit(creation, *context.errand, context.exchange);
  const auto info = co_await context.node.create(creation, context.exchange.hangup());
  co_await context.reply.json(201, to_json(info));
}

Task<> inspect_sandbox(Context& context) {
  const auto info = co_await context.node.inspect(context.subject);
  co_await context.reply.json(200, to_json(info));
}

Task<> stop(Context& context) {
  const std::string why = context.signed_for("a client asked for it", context.place.project);
  const auto info = co_await context.node.stop(context.subject, why);
  co_await context.reply.json(200, to_json(info));
}

Task<> set_network_rules(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::optional<net::Rules> rules;
  fields.take("network_rules", rules);
  fields.require_no_others();
  if (!rules) throw Error(Code::invalid_argument, "network_rules is missing; give {} for no network");
  const auto info = co_await context.node.set_network_rules(context.subject, *rules,
                                                            context.caller.confinement().has_value());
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

Task<> list_changes(Context& context) {
  const int64_t most = context.number("limit", 1000, 1, 10'000);
  const auto sandbox = co_await context.node.require_live(context.subject);
  const node::ChangedFiles files =
      co_await node::list_changed_files(context.services, *sandbox, most, context.exchange.hangup());
  co_await context.reply.json(200, to_json(files));
}

template <node::Node::Change how>
Task<> change(Context& context) {
  const auto info = co_await context.node.change(context.subject, how);
  co_await context.reply.json(200, to_json(info));
}

constexpr std::array kSandboxRoutes{
    Route{"GET", "v1/sandboxes", "job label all subprojects", list_sandboxes,
          in_project(Right::sandbox_read)},
    Route{"POST", "v1/sandboxes", "", create, in_project(Right::sandbox_create)},
    Route{"GET", "v1/sandboxes/*", "", inspect_sandbox, on_sandbox(Right::sandbox_read)},
    Route{"DELETE", "v1/sandboxes/*", "", stop, on_sandbox(Right::sandbox_stop)},
    Route{"POST", "v1/sandboxes/*/pause", "", change<&node::Sandbox::pause>,
          on_sandbox(Right::sandbox_pause)},
    Route{"POST", "v1/sandboxes/*/resume", "", change<&node::Sandbox::resume>,
          on_sandbox(Right::sandbox_pause)},
    Route{"GET", "v1/sandboxes/*/changes", "limit", list_changes, on_sandbox(Right::sandbox_download)},
    Route{"GET", "v1/sandboxes/*/console", "", read_console, on_sandbox(Right::log_read)},
    Route{"PUT", "v1/sandboxes/*/network/rules", "", set_network_rules, on_sandbox(Right::sandbox_network)},
    Route{"GET", "v1/sandboxes/*/network/refusals", "", network_refusals, on_sandbox(Right::log_read)},
};

}  // namespace

std::span<const Route> sandbox_routes() { return kSandboxRoutes; }

}  // namespace dsec::api
