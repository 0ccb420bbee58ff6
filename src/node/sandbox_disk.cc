// The part of Sandbox that reads its disk as of one moment.

#include "image/snapshots.h"
#include "node/sandbox.h"
#include "tree/relay.h"

namespace dsec::node {
namespace {

using async::Task;

class WhileWanted : public tree::Relay {
 public:
  WhileWanted(tree::Sink& next, const std::function<bool()>& is_wanted)
      : Relay(next), is_wanted_(is_wanted) {}

  bool wants(const tree::Entry& entry) override { return go_on() && Relay::wants(entry); }
  void write(std::string_view data) override {
    if (go_on()) Relay::write(data);
  }

 private:
  bool go_on() const { return is_wanted_() ? true : throw Error(Code::unavailable, "the node is stopping"); }

  const std::function<bool()>& is_wanted_;
};

}  // namespace

Task<backend::Origin> Sandbox::origin() {
  if (origin_.stack) co_return origin_;
  co_await wait_until_running(async::kForever);
  const auto instance = instance_;
  backend::Origin origin;
  co_await services_.image_lookups.run([&] { origin = instance->origin(); });
  co_return origin;
}

Task<> Sandbox::read_changes(const std::function<void(const image::Source& changes)>& read) {
  const Activity activity(*this);
  co_await require_pausable();
  // Its place first, so that it doesn't stand still while it waits for a thread.
  const async::Turnstile::Place place = co_await services_.disk_read_turns.enter();
  if (record_.end || end_if_storage_is_lost()) throw error_of_ended(record_);
  const auto instance = instance_;
  const auto began = async::Clock::now();
  const Pausing::Work work = [&](const std::function<bool()>& is_wanted) {
    instance->await_stillness();
    read([&](tree::Sink& sink) {
      WhileWanted guarded(sink, is_wanted);
      instance->send_changes(guarded);
    });
  };
  try {
    co_await change_pause(pausing_.hold_still(instance, work));
  } catch (const Error&) {
    if (!record_.end) layers.check_since(began);
    throw;
  }
  if (end_if_storage_is_lost()) throw error_of_ended(record_);
}

Task<backend::Origin> Sandbox::snapshot() {
  backend::Origin origin = co_await this->origin();
  const std::function<void(const image::Source&)> take = [&](const image::Source& changes) {
    origin.snapshot = services_.images.snapshots().take(changes, origin.snapshot.get());
  };
  co_await read_changes(take);
  co_return origin;
}

}  // namespace dsec::node
