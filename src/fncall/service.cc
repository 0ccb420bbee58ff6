#include "fncall/service.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "fncall/call.h"

namespace dsec::fncall {

Service::Service(node::Services& services, Settings settings)
    : services_(services),
      settings_(std::move(settings)),
      cores_(settings_.cores > 0 ? settings_.cores : services.cores),
      turns_(cores_),
      sharers_turns_(services.gpus.uses().size() * (services.gpus.sharers() + 1)),
      exclusive_turns_(services.gpus.uses().size() * 2),
      pools_(services, turns_.most_at_once() + 2 * cores_, async::from_seconds(settings_.idle_timeout)) {}

void Service::count(const Error& error, bool has_client_left) {
  if (error.code() != Code::overloaded && error.code() != Code::deadline_exceeded) {
    ++(has_client_left ? counts_.abandoned : counts_.failed);
    return;
  }
  ++counts_.late;
  if (async::Clock::now() < warns_again_at_) return;
  warns_again_at_ = async::Clock::now() + std::chrono::minutes(1);
  spdlog::warn("FnCall is too busy, and has given up {} calls so far: {}", counts_.late, error.what());
}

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
    count(current_error(), hangup.is_requested());
    throw;
  }
  --counts_.in_progress;
  ++counts_.completed;
}

}  // namespace dsec::fncall
