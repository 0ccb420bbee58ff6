#include "api/performer.h"

#include <spdlog/spdlog.h>

#include <boost/json/serialize.hpp>

#include "api/api.h"
#include "api/exchanges.h"
#include "api/operations.h"
#include "base/text.h"

namespace dsec::api {
namespace {

using async::Task;

std::string take_text(boost::json::object& arguments, std::string_view name) {
  const boost::json::value value = std::exchange(arguments[name], nullptr);
  arguments.erase(name);
  return value.is_string() ? std::string(value.get_string()) : boost::json::serialize(value);
}

// What goes into the request is taken out of `arguments`, and the rest is its JSON.
http::Request request_for(const Logged& logged, const std::string& sandbox, boost::json::object& arguments) {
  const Route& route = route_of(logged);
  http::Request request{.method = std::string(route.method)};
  for (const std::string_view segment : split(route.path, '/')) {
    const bool is_sandbox = request.path.size() == 2;
    request.path.push_back(is_sandbox       ? sandbox
                           : segment == "*" ? take_text(arguments, part_of(logged))
                                            : std::string(segment));
  }
  for (const std::string_view name : split(route.query, ' ')) {
    if (arguments.contains(name)) request.query.emplace_back(name, take_text(arguments, name));
  }
  return request;
}

Task<> rejoin(Parts parts, std::string sandbox, journal::Operation operation) {
  iam::Caller administrator(parts.services.iam.directory(), {});
  async::Cancellation never;
  co_await perform(parts, administrator, sandbox, operation, never);
}

}  // namespace

Task<journal::Outcome> perform(Parts parts, iam::Caller& caller, const std::string& sandbox,
                               const journal::Operation& operation, async::Cancellation& cancellation) {
  journal::Outcome outcome;
  const Logged* const logged = find_logged(operation.name);
  if (logged == nullptr)
    throw Error(Code::invalid_argument, "there is no operation " + quote(operation.name));
  boost::json::object arguments = operation.arguments;
  http::Request request = request_for(*logged, sandbox, arguments);
  if (operation.key) request.query.emplace_back("key", *operation.key);
  StoredExchange exchange(std::move(request), boost::json::serialize(arguments), operation.input.kept,
                          cancellation);
  Reply reply(exchange);
  const Reply::Copy copy(reply, outcome, journal::kMostKeyedBytes, Reply::Copy::Excess::is_dropped);
  outcome.error = co_await dispatch(parts, caller, exchange, reply);
  co_return outcome;
}

Task<> rejoin_commands(Parts parts) {
  const node::Filter all{.with_subprojects = true};
  std::vector<std::string> ids;
  for (const auto& sandbox : parts.node.find_live(all)) ids.push_back(sandbox->record().id);
  for (const std::string& id : ids) {
    if (parts.services.stopping.stop_requested()) break;
    try {
      const auto log = co_await parts.services.logs.find(id);
      const std::vector<std::string> keys = log->unfinished_keys();
      for (const std::string& key : keys) {
        if (!log->has_key(key)) continue;
        const journal::Entry entry = co_await log->read(key);
        const journal::Operation& operation = entry.operation;
        if (operation.name == "exec" && operation.dropped_arguments == 0 && operation.input.is_whole())
          parts.services.loop.spawn(rejoin(parts, id, operation));
      }
    } catch (const std::exception& error) {
      spdlog::warn("the log of {} can't be read: {}", id, error.what());
    }
  }
}

}  // namespace dsec::api
