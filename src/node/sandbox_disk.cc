// The part of Sandbox that reads its disk.

#include "image/snapshots.h"
#include "node/sandbox.h"
#include "tree/while_wanted.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr std::chrono::seconds kBlamesSurveyPatience(60);

Task<> survey(Services& services, std::weak_ptr<const backend::Instance> instance,
              std::shared_ptr<async::Event> is_over) {
  try {
    co_await services.disk_surveys.run([&] {
      if (const auto held = instance.lock()) held->survey_disk();
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has just ended.
  }
  is_over->set();
}

}  // namespace

Task<backend::Origin> Sandbox::origin() {
  if (origin_.stack) co_return origin_;
  co_await wait_until_running(async::kForever);
  const auto instance = instance_;
  backend::Origin origin;
  co_await services_.image_lookups.run([&] { origin = instance->origin(); });
  co_return origin;
}

Task<> Sandbox::hold_still(const Pausing::Work& work, async::Cancellation& cancellation) {
  const Activity activity(*this);
  co_await require_pausable();
  // One sandbox takes one of the node's places at most, and doesn't stand still while it waits for that.
  const async::Turnstile::Place turn = co_await disk_read_turns_.enter();
  const async::Turnstile::Place place = co_await services_.disk_read_turns.enter();
  if (record_.end || end_if_storage_is_lost()) throw error_of_ended(record_);
  if (cancellation.is_requested()) throw async::client_hung_up();
  std::atomic<bool> has_caller = true;
  const async::Cancellation::Hook hook(cancellation, [&] { has_caller = false; });
  const auto instance = instance_;
  const auto began = async::Clock::now() -
                     (instance->has_own_kernel() ? backend::kCutCallsHindsight : std::chrono::seconds());
  const Pausing::Work when_still = [&](const std::function<bool()>& is_wanted) {
    instance->await_stillness();
    work([&] { return has_caller && is_wanted(); });
  };
  try {
    co_await change_pause(pausing_.hold_still(instance, when_still));
  } catch (const Error&) {
    if (!record_.end) layers.check_since(began);
    throw;
  }
  if (end_if_storage_is_lost()) throw error_of_ended(record_);
}

Task<> Sandbox::read_changes(const std::function<void(const image::Source& changes)>& read,
                             async::Cancellation& cancellation) {
  co_await wait_until_running(async::kForever);
  const auto instance = instance_;
  const Pausing::Work work = [&](const std::function<bool()>& is_wanted) {
    read([&](tree::Sink& sink) {
      tree::WhileWanted guarded(sink, is_wanted);
      instance->send_changes(guarded);
    });
  };
  co_await hold_still(work, cancellation);
}

Task<backend::Origin> Sandbox::branch(async::Cancellation& cancellation) {
  if (!record_.spec.is_vm()) co_return co_await snapshot(cancellation);
  backend::Origin origin = co_await this->origin();
  co_await wait_until_running(async::kForever);
  const auto instance = instance_;
  const Pausing::Work work = [&](const std::function<bool()>& /*is_wanted*/) {
    origin.capture = instance->capture();
  };
  co_await hold_still(work, cancellation);
  co_return origin;
}

Task<backend::Computer::Packing> Sandbox::begin_packing(bool with_memory, async::Cancellation& cancellation) {
  co_await wait_until_running(async::kForever);
  const auto instance = instance_;
  backend::Computer::Packing packing;
  const Pausing::Work work = [&](const std::function<bool()>& is_wanted) {
    packing = instance->computer()->begin_packing(with_memory, is_wanted);
  };
  co_await hold_still(work, cancellation);
  co_return packing;
}

Task<backend::Origin> Sandbox::snapshot(async::Cancellation& cancellation) {
  backend::Origin origin = co_await this->origin();
  const std::function<void(const image::Source&)> take = [&](const image::Source& changes) {
    origin.snapshot = services_.images.snapshots().take(changes, origin.snapshot.get());
  };
  co_await read_changes(take, cancellation);
  co_return origin;
}

Task<> Sandbox::survey_disk(async::Duration patience) {
  if (!instance() || (record_.spec.disk_limit_mb && !record_.spec.is_vm())) co_return;
  if (!survey_is_over_ || survey_is_over_->is_set()) {
    survey_is_over_ = std::make_shared<async::Event>();
    services_.loop.spawn(survey(services_, instance_, survey_is_over_));
  }
  const std::shared_ptr<async::Event> is_over = survey_is_over_;
  co_await is_over->wait(patience);
}

Task<bool> Sandbox::has_written_little() {
  const auto held = instance();
  if (!held) co_return false;
  co_await survey_disk(kBlamesSurveyPatience);
  bool is_little = false;
  try {
    co_await services_.inquiries.run([&] { is_little = held->has_written_little(); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has just ended.
  }
  co_return is_little;
}

}  // namespace dsec::node
