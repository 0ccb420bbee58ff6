#include "rollout/stillness.h"

#include <spdlog/spdlog.h>

#include "node/together.h"

namespace dsec::rollout {
namespace {

using async::Task;
using namespace std::chrono_literals;

constexpr auto kTimeToReconnect = 100ms;  // For a trainer whose connection was only cut.
constexpr auto kTimeToDeliver = 20ms;     // From the node to a sandbox's socket.
constexpr auto kTimeToAskAgain = 300ms;   // From the node's start until the gateway has brought its calls.

}  // namespace

Stillness::Wait::Wait(std::shared_ptr<Stillness> all, std::string sandbox)
    : all_(std::move(all)), sandbox_(std::move(sandbox)) {
  if (++all_->waits_[sandbox_] == 1 && !all_->has_model_) all_->settle_later(sandbox_, kTimeToReconnect);
}

Stillness::Wait::~Wait() {
  if (--all_->waits_[sandbox_] > 0) return;
  all_->waits_.erase(sandbox_);
  // It is about to work, which the monitor would notice only at its next look.
  if (const auto sandbox = all_->shop_.node.find_live(sandbox_))
    const node::Sandbox::Activity waking(*sandbox);
  if (all_->held_.contains(sandbox_)) all_->settle_later(sandbox_, kTimeToDeliver);
}

Stillness::Stillness(Workshop& shop, const JobName& job, bool is_paused)
    : shop_(shop), job_{.project = job.project, .job = job.job}, is_paused_(is_paused) {}

void Stillness::take_over() {
  for (const auto& sandbox : shop_.node.find_live(job_)) {
    const node::Record& record = sandbox->record();
    if (record.rollout.empty()) continue;
    if (sandbox->is_paused()) held_.insert(record.id);
    if (sandbox->is_paused() != is_paused_) settle_later(record.id, {});
  }
}

Stillness::Want Stillness::wanted_of(const node::Record& record) const {
  if (is_paused_) return Want::paused;
  if (!waits_.contains(record.id)) return Want::running;
  // A guest's clock stands still with it.
  return !has_model_ || (held_.contains(record.id) && !record.spec.is_vm()) ? Want::frozen : Want::running;
}

// Any number of these may be under way for one sandbox. The last to finish has looked last.
Task<> Stillness::settle(node::Sandbox& sandbox) {
  const node::Record& record = sandbox.record();
  if (const auto early = shop_.started_at + kTimeToAskAgain - async::Clock::now();
      early > 0s && sandbox.is_paused())
    co_await shop_.is_stopping.wait(early);
  for (std::optional<Want> done; done != wanted_of(record) && !shop_.is_stopping.is_set();) {
    done = wanted_of(record);
    if (done == Want::running) {
      held_.erase(record.id);
      co_await sandbox.resume();
      continue;
    }
    if (waits_.contains(record.id)) held_.insert(record.id);
    if (done == Want::paused) {
      co_await sandbox.pause();
    } else {
      held_.insert(record.id);
      if (!sandbox.is_paused()) co_await sandbox.freeze();
    }
  }
}

void Stillness::settle_later(const std::string& sandbox, async::Duration delay) {
  if (!shop_.is_stopping.is_set())
    shop_.services.loop.spawn(settle_after(shared_from_this(), sandbox, delay));
}

Task<> Stillness::settle_after(std::shared_ptr<Stillness> self, std::string id, async::Duration delay) {
  co_await self->shop_.is_stopping.wait(delay);
  const std::shared_ptr<node::Sandbox> sandbox = self->shop_.node.find_live(id);
  try {
    if (sandbox && !(self->is_paused_ && sandbox->is_paused())) co_await self->settle(*sandbox);
  } catch (const std::exception& error) {
    if (!sandbox->record().end) spdlog::warn("{} did not follow its job: {}", id, error.what());
  }
  if (!sandbox || sandbox->record().end) self->held_.erase(id);
}

// A grader runs on, since a test's own timers could turn a pause into a reward of zero.
Task<> Stillness::set_paused(bool is_paused) {
  const auto self = shared_from_this();
  is_paused_ = is_paused;
  auto sandboxes = shop_.node.find_live(job_);
  std::erase_if(sandboxes, [](const auto& sandbox) {
    return sandbox->record().is_grader() || (sandbox->is_creating() && !sandbox->record().rollout.empty());
  });
  const node::SandboxChange change = [this](node::Sandbox& sandbox) { return settle(sandbox); };
  co_await node::change_together(shop_.services.loop, sandboxes, change);
}

Task<> Stillness::admit(std::shared_ptr<node::Sandbox> sandbox) {
  if (is_paused_ && !sandbox->is_paused()) co_await settle(*sandbox);
}

void Stillness::set_has_model(bool has_model) {
  if (std::exchange(has_model_, has_model) == has_model) return;
  for (const auto& [sandbox, count] : waits_) settle_later(sandbox, has_model ? 0ms : kTimeToReconnect);
}

}  // namespace dsec::rollout
