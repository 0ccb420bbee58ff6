#include "fncall/service.h"

#include <fmt/format.h>

#include "fncall/call.h"

namespace dsec::fncall {

constexpr size_t kMostCalls = 16384;

Service::Service(node::Services& services, Settings settings)
    : services_(services),
      settings_(std::move(settings)),
      cores_(settings_.cores > 0 ? settings_.cores : services.cores),
      turns_(cores_),
      pools_(services, turns_.most_at_once() + 2 * cores_, async::from_seconds(settings_.idle_timeout)) {}

async::Task<> Service::call(CallSpec spec, Listener& listener, async::Cancellation& hangup) {
  Call call(*this, std::move(spec), listener);
  ++counts_.in_progress;
  try {
    if (counts_.in_progress > kMostCalls)
      throw Error(Code::overloaded, fmt::format("{} calls are already in progress", kMostCalls));
    const async::Cancellation::Hook hook(hangup, [&] { call.give_up(async::client_hung_up()); });
    co_await call.run();
  } catch (const std::exception&) {
    --counts_.in_progress;
    ++(call.is_late() ? counts_.late : hangup.is_requested() ? counts_.abandoned : counts_.failed);
    throw;
  }
  --counts_.in_progress;
  ++counts_.completed;
}

}  // namespace dsec::fncall
