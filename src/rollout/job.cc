// The part of Job that keeps its lease and its pause.

#include "rollout/job.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "codec/json.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr size_t kMostFormerLeases = 256;
constexpr double kUnstoredSeconds = 60;    // For a job that has only been asked about.
constexpr double kGraceAfterStart = 3600;  // The node may have been the one that was away.
constexpr double kStoringInterval = 600;
constexpr size_t kMostVersionBytes = 256;

Error shut_out(const JobName& job) {
  return {Code::lease_lost, "another trainer has attached to the job " + quote(job.job)};
}

}  // namespace

Job::Job(Workshop& shop, JobRecord record, bool is_stored)
    : shop_(shop),
      record_(std::move(record)),
      is_stored_(is_stored),
      is_applied_paused_(record_.is_paused()),
      partners_{std::make_shared<Stillness>(shop, record_.name, record_.is_paused())},
      results_(shop, record_.name, [this](const std::string& tag) { return rollouts_.contains(tag); }),
      is_ordered_paused_(record_.is_paused()) {
  partners_.switchboard =
      std::make_shared<Switchboard>(shop.services.loop, partners_.stillness, !record_.is_paused());
  partners_.switchboard->on_trainer_change = [this] { tell_outposts(); };
  const double grace = std::min(kGraceAfterStart, record_.lease.abandon_after);
  record_.last_seen = std::max(record_.last_seen, unix_now() + grace - record_.lease.abandon_after);
  if (!is_stored) touch();
  if (is_stored) partners_.stillness->take_over();
}

void Job::touch() { record_.last_seen = unix_now(); }

Task<> Job::store() {
  if (is_dropped_) co_return;
  is_stored_ = true;
  const JobRecord copy = record_;
  co_await shop_.disk.run([&] { shop_.database.put(copy); });
}

Task<> Job::apply_pause() {
  is_applied_paused_ = record_.is_paused();
  tell_outposts();
  partners_.switchboard->set_open(!is_applied_paused_);
  pulse(record_has_changed_);
  co_await partners_.stillness->set_paused(is_applied_paused_);
}

// A pause must not wait for a disk that is full.
Task<> Job::follow_in_background(std::shared_ptr<Job> self) {
  try {
    co_await self->store();
  } catch (const std::exception& error) {
    spdlog::warn("the state of the job {} is not stored: {}", quote(self->name().job), error.what());
  }
  try {
    if (self->is_applied_paused_ != self->record_.is_paused()) co_await self->apply_pause();
  } catch (const std::exception& error) {
    spdlog::warn("not all sandboxes follow the job {}: {}", quote(self->name().job), error.what());
  }
}

void Job::follow_record() {
  pulse(record_has_changed_);
  if (!is_let_go()) shop_.services.loop.spawn(follow_in_background(shared_from_this()));
  order_later(Elsewhere::Order::note);
}

void require_lease(const JobName& job, const std::vector<std::string>& former, std::string_view leases) {
  for (const std::string_view lease : split(leases, ',')) {
    if (std::ranges::count(former, trim(lease)) > 0) throw shut_out(job);
  }
}

Task<> Job::attach(const Lease& lease, bool is_back) {
  require_lease(lease.id);
  if (record_.lease.id != lease.id) {
    if (is_back && !record_.lease.id.empty()) throw shut_out(name());
    std::vector<std::string>& former = record_.former_leases;
    if (former.size() == kMostFormerLeases) former.erase(former.begin());
    if (!record_.lease.id.empty()) former.push_back(record_.lease.id);
    record_.is_paused_on_request = false;
    partners_.switchboard->hang_up();
    pulse(rollout_has_ended_);
  }
  record_.lease = lease;
  record_.is_leased = true;
  record_.has_lapsed = false;
  heard_at_ = trainer_heard_at_ = async::Clock::now();
  touch();
  follow_record();
  co_await store();
}

Task<> Job::serve_trainer(const std::string& lease, async::Stream& stream) {
  if (record_.lease.id != lease || is_let_go()) co_return;
  const Switchboard::Heard heard = [this](const boost::json::object& heartbeat) {
    const auto version = codec::field_or<std::string>(heartbeat, "policy_version", {});
    node::require_at_most("policy_version", version.size(), kMostVersionBytes, "bytes");
    const bool is_news = record_.has_lapsed || !record_.is_leased || version != record_.policy_version;
    record_.policy_version = version;
    record_.has_lapsed = false;
    record_.is_leased = true;
    heard_at_ = trainer_heard_at_ = async::Clock::now();
    touch();
    tell_outposts(true);
    if (is_news) follow_record();
  };
  const bool has_left = co_await partners_.switchboard->serve(stream, heard);
  if (has_left && record_.lease.id == lease) lapse();
}

Task<bool> Job::hears_from_trainer(const async::Cancellation& cancellation) {
  const Switchboard& switchboard = *partners_.switchboard;
  const uint64_t connection = switchboard.connection();
  const async::Clock::time_point asked_at = async::Clock::now();
  while (switchboard.has_trainer() && switchboard.connection() == connection && !record_.has_lapsed &&
         has_lead_a_trainer_ && !cancellation.is_requested()) {
    if (trainer_heard_at_ > asked_at) co_return true;
    co_await async::sleep_for(std::chrono::milliseconds(50));
  }
  co_return false;
}

// With nothing to keep, the name is free for work that has no trainer.
void Job::lapse() {
  const bool is_empty =
      rollouts_.empty() && shop_.node.count({.project = name().project, .job = name().job}) == 0;
  record_.is_leased = record_.has_lapsed = !is_empty;
  if (!is_empty)
    spdlog::info("pausing the job {}, whose {} has gone", quote(name().job),
                 record_.is_branch ? "lead" : "trainer");
  follow_record();
  if (is_empty) order_later(Elsewhere::Order::pause);
}

Task<> Job::set_paused(bool is_paused) {
  record_.is_paused_on_request = is_ordered_paused_ = is_paused;  // A gateway tells the other nodes.
  if (!is_paused && std::exchange(record_.has_lapsed, false)) record_.is_leased = false;
  touch();
  std::optional<Error> failure;
  try {
    co_await store();
  } catch (const Error& error) {
    failure = error.within("it holds only until the node restarts");
  }
  co_await apply_pause();
  if (failure) throw Error(*failure);
}

Task<> Job::wait_while_paused(const async::Cancellation& cancellation) {
  while (record_.is_paused() && !cancellation.is_requested() && !is_let_go())
    co_await record_has_changed_.wait();
}

Task<> Job::stop(const std::string& reason) {
  record_.is_paused_on_request = false;
  if (std::exchange(record_.has_lapsed, false)) record_.is_leased = false;
  const std::optional<std::vector<std::string>> all;
  co_await cancel(all, reason);
  follow_record();
}

Task<> Job::abandon() {
  const char* const reason = "its job was abandoned";
  const node::Filter all{.project = name().project, .job = name().job};
  if (record_.is_leased || !rollouts_.empty())
    spdlog::info("the job {} has been abandoned", quote(name().job));
  if (record_.is_branch) {  // Its lead, or the next, has given them to others.
    record_.is_leased = false;
    for (const auto& [tag, rollout] : rollouts_) rollout->drop();
    co_return pulse(record_has_changed_);
  }
  if (record_.is_leased) order_later(Elsewhere::Order::stop);
  const auto sandboxes = shop_.node.find_live(all);
  const bool was_leased = std::exchange(record_.is_leased, false);
  partners_.switchboard->hang_up();
  co_await stop(reason);
  for (const auto& sandbox : sandboxes) {
    if (was_leased) sandbox->end(node::EndReason::idle, reason);
  }
}

double Job::abandoned_at() const {
  return record_.last_seen + (is_stored_ ? record_.lease.abandon_after : kUnstoredSeconds);
}

bool Job::is_in_use() const { return !rollouts_.empty() || weak_from_this().use_count() > 2; }

Task<> Job::live() {
  for (double stored_seen = record_.last_seen; !is_let_go();) {
    const bool can_lapse = record_.is_leased && !record_.has_lapsed;
    const double until_lapse =
        std::chrono::duration<double>(heard_at_ - async::Clock::now()).count() + record_.lease.seconds;
    const double time_left = can_lapse ? until_lapse : abandoned_at() - unix_now();
    if (is_stored_ && record_.last_seen > stored_seen + kStoringInterval) {
      stored_seen = record_.last_seen;
      follow_record();
    }
    if (time_left > 0) {
      co_await record_has_changed_.wait(async::from_seconds(std::min(time_left, kStoringInterval)));
    } else if (can_lapse) {
      lapse();
    } else {
      try {
        if (record_.is_leased || !rollouts_.empty()) co_await abandon();
        if (!is_in_use() && is_stored_) co_await shop_.disk.run([&] { shop_.database.remove(name()); });
        if (!is_in_use() && abandoned_at() <= unix_now()) co_return;
      } catch (const std::exception& error) {
        spdlog::warn("the job {} can't be ended yet: {}", quote(name().job), error.what());
      }
      co_await shop_.is_stopping.wait(std::chrono::seconds(1));
    }
  }
}

void Job::let_go() {
  for (const auto& [tag, rollout] : rollouts_) rollout->let_go();
  for (const auto& [node, outpost] : outposts_) outpost->let_go();
  partners_.switchboard->hang_up();
  pulse(record_has_changed_);
  pulse(rollout_has_ended_);
}

Task<> Job::drop() {
  is_dropped_ = true;
  for (const auto& [tag, rollout] : rollouts_) rollout->drop();
  let_go();
  while (!rollouts_.empty()) co_await rollout_has_ended_.wait();
}

}  // namespace dsec::rollout
