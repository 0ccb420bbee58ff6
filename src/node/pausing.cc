#include "node/pausing.h"

#include <spdlog/spdlog.h>

#include "base/on_exit.h"
#include "node/agent_call.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr async::Duration kPatienceBeforeFreezing = std::chrono::seconds(10);
// It runs within the sandbox's limits, and may have a snapshot to read first.
constexpr async::Duration kPatienceWithGuest = std::chrono::seconds(300);

// False if the agent is slow. It then still gets the message, and in order. One that has died is noticed
// elsewhere.
Task<bool> tell(async::Loop& loop, const backend::Instance& instance, wire::Type message) {
  try {
    AgentCall call(loop, instance, instance.has_own_kernel() ? kPatienceWithGuest : kPatienceBeforeFreezing);
    co_await call.send(message);
    const auto reply = co_await call.receive();
    if (reply && reply->type == wire::Type::failure) throw wire::decode_failure(reply->payload);
  } catch (const Error& error) {
    if (error.code() == Code::deadline_exceeded) co_return false;
    if (error.code() != Code::sandbox_lost) throw;
  }
  co_return true;
}

Task<> prefetch(Services& services, Pausing::Instance instance, std::function<bool()> is_wanted) {
  try {
    co_await services.prefetches.run([&] {
      const Pausing::Instance held = std::move(instance);  // Letting go of the last one may block.
      const auto is_affordable = [&] { return is_wanted() && !services.monitor.is_short_of_memory(); };
      if (is_affordable()) held->prefetch(is_affordable);
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its faults bring the rest.
  }
}

}  // namespace

std::optional<async::Duration> Pausing::since_pause() const {
  if (is_paused_) return async::Duration::zero();
  return resumed_at_ ? std::optional(async::Clock::now() - *resumed_at_) : std::nullopt;
}

std::function<bool()> Pausing::until_next_change() const {
  return [changes = changes_, seen = changes_->load(), stopping = services_.stopping.get_token()] {
    return *changes == seen && !stopping.stop_requested();
  };
}

Task<> Pausing::freeze(Instance instance) {
  const async::Turnstile::Place turn = co_await turns_.enter();
  if (!is_released_) co_await freeze_in_turn(instance);
}

Task<> Pausing::freeze_in_turn(const Instance& instance) {
  if (!std::exchange(is_paused_, true)) ++*changes_;
  const std::function<void()> freeze_commands = [&] { instance->freeze(); };
  co_await services_.freezes.run(freeze_commands);
  const bool has_heard = co_await tell(services_.loop, *instance, wire::Type::stop_clock);
  if (!has_heard) throw Error(Code::overloaded, "the sandbox is too busy with calls to be paused");
  co_await services_.freezes.run(freeze_commands);  // The agent may have been starting one.
}

Task<> Pausing::take_over(Instance instance) {
  try {
    if (instance->is_freeze_brief()) {
      const async::Turnstile::Place turn = co_await turns_.enter();
      co_await thaw_in_turn(instance);
    } else if (is_paused_) {
      co_await freeze(instance);
    }
  } catch (const Error& error) {
    spdlog::warn("a pause that the last node began may be unfinished: {}", error.what());
  }
}

Task<> Pausing::pause(Instance instance) {
  std::exception_ptr failure;
  try {
    co_await freeze(instance);
    const std::function<bool()> is_wanted = until_next_change();
    uint64_t reclaimed = 0;
    if (!is_released_)
      co_await services_.reclaims.run([&] { reclaimed = is_wanted() ? instance->reclaim(is_wanted) : 0; });
    if (is_wanted()) reclaimed_bytes_ = std::max(reclaimed_bytes_.value_or(0), reclaimed);
    co_return;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  co_await resume(instance);
  std::rethrow_exception(failure);
}

Task<> Pausing::hold_still(Instance instance, const Work& work) {
  const async::Turnstile::Place turn = co_await turns_.enter();
  if (is_released_) co_return;
  const bool was_paused = is_paused_;
  is_brief_ = !was_paused;
  const OnExit at_end([this] { is_brief_ = false; });
  std::exception_ptr failure;
  try {
    if (!was_paused) co_await services_.freezes.run([&] { instance->mark_freeze_as_brief(true); });
    co_await freeze_in_turn(instance);
    const std::function<bool()> is_wanted = until_next_change();
    if (!is_released_) co_await services_.disk_reads.run([&] { work(is_wanted); });
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (!was_paused && !is_released_) co_await thaw_in_turn(instance);
  if (failure) std::rethrow_exception(failure);
}

Task<> Pausing::resume(Instance instance) {
  const async::Turnstile::Place turn = co_await turns_.enter();
  if (is_paused_ && !is_released_) co_await thaw_in_turn(instance);
}

Task<> Pausing::thaw_in_turn(const Instance& instance) {
  ++*changes_;
  reclaimed_bytes_.reset();
  co_await tell(services_.loop, *instance, wire::Type::start_clock);
  co_await services_.freezes.run([&] {
    instance->thaw();
    instance->mark_freeze_as_brief(false);
  });
  is_paused_ = false;
  resumed_at_ = async::Clock::now();
  services_.loop.spawn(prefetch(services_, instance, until_next_change()));
}

Task<> Pausing::release(Instance instance) {
  is_released_ = true;
  ++*changes_;
  const async::Turnstile::Place turn = co_await turns_.enter();
  if (is_paused_) co_await services_.freezes.run([&] { instance->thaw(); });
}

}  // namespace dsec::node
