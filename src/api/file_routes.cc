#include <array>
#include <boost/json/serialize.hpp>

#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"
#include "node/file_calls.h"
#include "node/file_loan.h"

namespace dsec::api {
namespace {

using async::Task;
using Download = Task<> (*)(node::Call&, const node::FileSpec&, async::Output&);

node::FileSpec spec_of(const Context& context) {
  node::FileSpec spec{.path = context.required_query("path"), .user = context.query("user")};
  if (const auto mode = context.query("mode")) {
    spec.mode = parse_number<uint32_t>(*mode, 8);
    if (!spec.mode || mode->size() > 4) {
      throw Error(Code::invalid_argument, "mode must be up to four octal digits, not " + quote(*mode));
    }
  }
  spec.max_size = context.bytes("max_size");
  spec.top = context.query("top");
  spec.keeps_owners = context.flag("owners", false);
  if (const auto owner = context.query("owner")) {
    if (spec.user) throw Error(Code::invalid_argument, "give user or owner, not both");
    spec.user = owner;
  }
  return spec;
}

Task<> download(Context& context, Download operation, std::string_view plain_type) {
  const node::FileSpec spec = spec_of(context);
  context.stream_as_asked(plain_type);
  const auto call = co_await context.call();
  co_await operation(*call, spec, context.reply.data());
  co_await context.reply.finish();
}

template <auto operation>
Task<> describe(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const auto call = co_await context.call();
  const auto found = co_await operation(*call, spec);
  co_await context.reply.json(200, to_json(found));
}

Task<> read_file(Context& context) { return download(context, node::read_file, "application/octet-stream"); }
Task<> read_tree(Context& context) { return download(context, node::download_tree, "application/x-tar"); }

Task<> write_file(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const bool for_user = context.query("owner").has_value();
  const auto call = co_await context.call();
  co_await node::write_file(*call, spec, context.exchange, for_user);
  co_await context.reply.no_content();
}

Task<> write_tree(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const auto call = co_await context.call();
  co_await node::upload_tree(*call, spec, context.exchange);
  co_await context.reply.no_content();
}

std::string describe_change(bool has_changed) {
  return has_changed ? R"({"changed":true})" : R"({"changed":false})";
}

Task<> make_dir(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const bool for_user = context.query("owner").has_value();
  const auto call = co_await context.call();
  const bool has_changed = co_await node::make_directory(*call, spec, for_user);
  co_await context.reply.json(200, describe_change(has_changed));
}

Task<> remove_file(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const bool is_recursive = context.flag("recursive", false);
  const auto call = co_await context.call();
  const bool has_changed = co_await node::remove_path(*call, spec, is_recursive);
  co_await context.reply.json(200, describe_change(has_changed));
}

Task<> move_file(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const std::string destination = context.required_query("to");
  const auto call = co_await context.call();
  co_await node::move_path(*call, spec, destination);
  co_await context.reply.no_content();
}

uint64_t watch_of(const Context& context) {
  if (const auto number = parse_number<uint64_t>(context.part)) return *number;
  throw Error(Code::invalid_argument, "a watch has a number of 64 bits, not " + quote(context.part));
}

Task<> begin_watch(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const bool is_recursive = context.flag("recursive", false);
  const auto call = co_await context.call();
  co_await node::begin_watch(*call, watch_of(context), spec, is_recursive);
  co_await context.reply.no_content();
}

std::string describe_events(const node::Happenings& happenings) {
  constexpr auto kKinds =
      std::to_array<const char*>({"create", "write", "remove", "move_away", "attributes"});
  boost::json::array events;
  for (const wire::DirEvent& event : happenings.events)
    events.push_back({{"type", kKinds.at(static_cast<size_t>(event.kind))}, {"name", as_text(event.name)}});
  return boost::json::serialize(boost::json::object{{"path", as_text(happenings.path)}, {"events", events}});
}

Task<> take_events(Context& context) {
  const double patience = parse_number<double>(context.query("timeout").value_or("0")).value_or(-1);
  const auto call = co_await context.call();
  const node::Happenings happenings = co_await node::take_events(*call, watch_of(context), patience);
  co_await context.reply.json(200, describe_events(happenings));
}

Task<> end_watch(Context& context) {
  const auto call = co_await context.call();
  co_await node::end_watch(*call, watch_of(context));
  co_await context.reply.no_content();
}

Task<> loan(Context& context) {
  const node::FileSpec spec = spec_of(context);
  const bool for_writing = context.flag("write", false);
  if (for_writing) context.caller.require(Right::sandbox_upload, context.place);
  http::Exchange& exchange = context.exchange;
  if (exchange.request().is_remote || !exchange.request().wants_tunnel || exchange.has_unread_body()) {
    throw Error(Code::invalid_argument,
                "a loan is asked for on a Unix socket, with the header \"Upgrade: tcp\" and no body");
  }
  std::string read_beyond;
  const std::function<Task<async::Stream*>()> accept = [&] { return exchange.switch_protocol(read_beyond); };
  const auto call = co_await context.call();
  co_await lend_file(*call, spec, for_writing, accept);
}

constexpr std::array kFileRoutes{
    Route{"GET", "v1/sandboxes/*/file", "path user max_size", read_file, on_sandbox(Right::sandbox_download)},
    Route{"PUT", "v1/sandboxes/*/file", "path user owner mode", write_file,
          on_sandbox(Right::sandbox_upload)},
    Route{"DELETE", "v1/sandboxes/*/file", "path user recursive", remove_file,
          on_sandbox(Right::sandbox_upload)},
    Route{"POST", "v1/sandboxes/*/rename", "path to user", move_file, on_sandbox(Right::sandbox_upload)},
    Route{"GET", "v1/sandboxes/*/loan", "path user mode write", loan, on_sandbox(Right::sandbox_download)},
    Route{"GET", "v1/sandboxes/*/tree", "path user max_size top", read_tree,
          on_sandbox(Right::sandbox_download)},
    Route{"PUT", "v1/sandboxes/*/tree", "path user owners", write_tree, on_sandbox(Right::sandbox_upload)},
    Route{"GET", "v1/sandboxes/*/stat", "path user", describe<node::stat_path>,
          on_sandbox(Right::sandbox_download)},
    Route{"GET", "v1/sandboxes/*/dir", "path user", describe<node::list_dir>,
          on_sandbox(Right::sandbox_download)},
    Route{"PUT", "v1/sandboxes/*/dir", "path user owner", make_dir, on_sandbox(Right::sandbox_upload)},
    Route{"PUT", "v1/sandboxes/*/watches/*", "path user recursive", begin_watch,
          on_sandbox(Right::sandbox_download)},
    Route{"GET", "v1/sandboxes/*/watches/*", "timeout", take_events, on_sandbox(Right::sandbox_download)},
    Route{"DELETE", "v1/sandboxes/*/watches/*", "", end_watch, on_sandbox(Right::sandbox_download)},
};

}  // namespace

std::span<const Route> file_routes() { return kFileRoutes; }

}  // namespace dsec::api
