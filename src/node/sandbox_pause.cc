// The part of Sandbox that pauses and resumes it.

#include "node/sandbox.h"

namespace dsec::node {

using async::Task;

Task<> Sandbox::require_pausable() {
  co_await wait_until_running(async::kForever);
  const bool can_stop_its_clock = co_await has_level(2);
  if (!can_stop_its_clock) {
    throw Error(Code::unsupported,
                "sandbox " + record_.id + " was started by an older dsec, which can't pause");
  }
}

Task<> Sandbox::pause() {
  const Activity activity(*this);
  co_await require_pausable();
  co_await change_pause(pausing_.pause(instance_));
}

Task<> Sandbox::freeze() {
  const Activity activity(*this);
  co_await require_pausable();
  co_await change_pause(pausing_.freeze(instance_));
}

Task<> Sandbox::resume() {
  const Activity activity(*this);
  co_await wait_until_running(async::kForever);
  if (!pausing_.is_paused()) co_return;
  co_await change_pause(pausing_.resume(instance_));
  co_await resume_peers();
}

Task<> Sandbox::resume_peers() {
  const auto held = peers;  // The rules may change meanwhile.
  for (const auto& each : held) {
    const auto peer = each.second.lock();
    try {
      if (peer && peer->is_paused()) co_await peer->resume();
    } catch (const Error&) {
      if (!peer->record_.end) throw;
    }
  }
}

Task<> Sandbox::change_pause(Task<> change) {
  co_await stand_deadline_still();
  std::exception_ptr failure;
  try {
    co_await std::move(change);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (record_.end) throw error_of_ended(record_);
  if (instance_->last_words()) throw note_death();
  if (failure) std::rethrow_exception(failure);
  if (exit_) exit_->wake(async::Ready::to_read);
}

}  // namespace dsec::node
