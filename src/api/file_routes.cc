#include <array>

#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"
#include "node/file_calls.h"
#include "node/file_loan.h"

namespace dsec::api {
namespace {

using async::Task;
using Download = Task<> (*)(node::Call&, const node::FileSpec&, async::Output&);
using Upload = Task<> (*)(node::Call&, const node::FileSpec&, async::Input&);

node::FileSpec spec_of(const Context& context) {
  node::FileSpec spec{.path = context.required_query("path"), .user = context.query("user")};
  if (const auto mode = context.query("mode")) {
    spec.mode = parse_number<uint32_t>(*mode, 8);
    if (!spec.mode || mode->size() > 4) {
      throw Error(Code::invalid_argument, "mode must be up to four octal digits, not " + quote(*mode));
    }
  }
  spec.max_size = context.bytes("max_size");
  return spec;
}

Task<> download(Context& context, Download operation, std::string_view plain_type) {
  const node::FileSpec spec = spec_of(context);
  context.stream_as_asked(plain_type);
  const auto call = co_await context.call();
  co_await operation(*call, spec, context.reply.data());
  co_await context.reply.finish();
}

Task<> upload(Context& context, Upload operation) {
  const node::FileSpec spec = spec_of(context);
  const auto call = co_await context.call();
  co_await operation(*call, spec, context.exchange);
  co_await context.reply.no_content();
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
Task<> write_file(Context& context) { return upload(context, node::write_file); }
Task<> write_tree(Context& context) { return upload(context, node::upload_tree); }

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
    Route{"PUT", "v1/sandboxes/*/file", "path user mode", write_file, on_sandbox(Right::sandbox_upload)},
    Route{"GET", "v1/sandboxes/*/loan", "path user mode write", loan, on_sandbox(Right::sandbox_download)},
    Route{"GET", "v1/sandboxes/*/tree", "path user max_size", read_tree, on_sandbox(Right::sandbox_download)},
    Route{"PUT", "v1/sandboxes/*/tree", "path user", write_tree, on_sandbox(Right::sandbox_upload)},
    Route{"GET", "v1/sandboxes/*/stat", "path user", describe<node::stat_path>,
          on_sandbox(Right::sandbox_download)},
    Route{"GET", "v1/sandboxes/*/dir", "path user", describe<node::list_dir>,
          on_sandbox(Right::sandbox_download)},
};

}  // namespace

std::span<const Route> file_routes() { return kFileRoutes; }

}  // namespace dsec::api
