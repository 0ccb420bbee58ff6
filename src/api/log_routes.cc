#include <array>
#include <boost/json/serialize.hpp>

#include "api/guard.h"
#include "api/replay.h"

namespace dsec::api {
namespace {

using async::Task;

Task<> read_log(Context& context) {
  co_await find_visible_sandbox(context, context.subject);
  context.stream_as_asked(kLinesType);
  const bool is_there = co_await context.services.logs.send(context.subject, context.reply.data());
  if (!is_there) {
    throw Error(Code::not_found, "sandbox " + context.subject +
                                     " has no log: it never ran, ran only while the node's disk was full, or "
                                     "has ended too long ago for the node's [log] settings");
  }
  co_await context.reply.finish();
}

Task<> replay(Context& context) {
  const bool goes_on = context.flag("all", false);
  co_await context.node.require_live(context.subject);
  context.exchange.allow_stalls();
  const boost::json::object summary = co_await replay_log(context, goes_on);
  co_await context.reply.json(200, boost::json::serialize(summary));
}

constexpr std::array kLogRoutes{
    Route{"GET", "v1/sandboxes/*/log", "", read_log, on_sandbox(Right::log_read)},
    Route{"POST", "v1/sandboxes/*/replay", "all", replay, on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> log_routes() { return kLogRoutes; }

}  // namespace dsec::api
