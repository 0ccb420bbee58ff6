// The part of Job that, on its lead, keeps a cluster's other nodes in step.

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "rollout/job.h"

namespace dsec::rollout {

using async::Task;

std::shared_ptr<Outpost> Job::outpost_at(const std::string& node) {
  std::shared_ptr<Outpost>& outpost = outposts_[node];
  if (outpost) return outpost;
  outpost = std::make_shared<Outpost>(shop_, *this, node);
  if (is_let_go()) outpost->let_go();
  shop_.services.loop.spawn(keep_outpost(shared_from_this(), node));
  return outpost;
}

// By the records, since after a restart the line is up before every rollout has been posted again.
boost::json::array Job::postings_at(const std::string& node) const {
  boost::json::array ids;
  for (const auto& [tag, rollout] : rollouts_) {
    if (rollout->record().node == node) ids.emplace_back(Posting{rollout->record()}.id());
  }
  return ids;
}

Task<> Job::keep_outpost(std::shared_ptr<Job> self, std::string node) {
  const std::shared_ptr<Outpost> outpost = self->outposts_.at(node);
  co_await outpost->run();
  self->outposts_.erase(node);
}

void Job::tell_outposts(bool has_heard_trainer) {
  for (const auto& [node, outpost] : outposts_) outpost->tell_state(has_heard_trainer);
}

void Job::order_later(Elsewhere::Order order) {
  if (is_lead() && !is_let_go()) shop_.services.loop.spawn(give_order(shared_from_this(), order));
}

// A pause is ordered for a job that has nothing here. Only the others can tell whether it has anything at
// all.
Task<> Job::give_order(std::shared_ptr<Job> self, Elsewhere::Order order) {
  using Order = Elsewhere::Order;
  const async::Turnstile::Place turn = co_await self->orders_.enter();
  JobRecord& record = self->record_;
  const bool is_probe = order == Order::pause;
  if (is_probe && record.is_leased) co_return;
  if (order == Order::note && self->is_ordered_paused_ != record.is_paused())
    order = record.is_paused() ? Order::pause : Order::resume;
  if (order == Order::note && self->ordered_lease_ == record.lease.id) co_return;
  try {
    const JobRecord told = record;
    const size_t sandboxes = co_await self->shop_.elsewhere->order(told, order);
    self->ordered_lease_ = told.lease.id;
    if (order != Order::note)
      self->is_ordered_paused_ = order == Order::pause && (!is_probe || sandboxes > 0);
    if (!is_probe || sandboxes == 0) co_return;
    if (!record.is_leased) record.is_leased = record.has_lapsed = true;
    self->follow_record();
  } catch (const std::exception& error) {
    spdlog::warn("other nodes don't follow the job {}: {}", quote(record.name.job), error.what());
  }
}

// Or the next lead would run what this one has refused.
Task<> Job::begin_with_copies(std::vector<Record> fresh) {
  Backlog& backlog = shop_.backlog.value();
  std::vector<Record> namesakes;
  namesakes.reserve(fresh.size());
  for (const Record& record : fresh) namesakes.push_back({record.job, {.name = record.spec.name}});
  std::exception_ptr failure;
  try {
    co_await backlog.add(fresh);
    co_await begin(std::move(fresh));
    co_return;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (const Record& record : namesakes) co_await backlog.remove(record);
  std::rethrow_exception(failure);
}

// Each begins a new attempt, since what became of the last is known only where that ran.
Task<> Job::take_backlog() {
  if (has_backlog_) co_return;
  const async::Turnstile::Place turn = co_await submissions_.enter();
  if (has_backlog_) co_return;
  std::vector<Record> left = co_await shop_.backlog.value().of(name());
  if (!left.empty()) co_await results_.look_at_store(false);
  std::vector<Record> records;
  for (Record& record : left) {
    if (results_.has(Results::tag_of(record.spec.name))) {
      co_await shop_.backlog.value().remove(record);
      continue;
    }
    record.id = random_hex(12);
    record.node = kUnplaced;
    ++record.attempt;
    records.push_back(std::move(record));
  }
  if (!records.empty()) {
    spdlog::warn("taking over the job {} from a lost node, with {} rollouts", quote(name().job),
                 records.size());
    record_.led_since = unix_now();
    co_await shop_.backlog.value().add(records);
    co_await begin(std::move(records));
    // Each is told what it is to have, and so drops what the former lead gave it. That one gives the job up.
    for (const std::string& node : shop_.elsewhere->other_nodes()) outpost_at(node);
  }
  has_backlog_ = true;
}

void Job::resign_later() {
  for (const auto& [tag, rollout] : rollouts_) rollout->drop();
  shop_.services.loop.spawn(resign_in_background(shared_from_this()));
}

Task<> Job::resign_in_background(std::shared_ptr<Job> self) { co_await self->resign(); }

Task<> Job::resign() {
  if (is_dropped_) co_return;
  spdlog::warn("giving up the job {}, which another node has led since this one was lost", quote(name().job));
  const std::shared_ptr<Job> self = shared_from_this();
  is_dropped_ = true;
  try {
    co_await shop_.disk.run([&] { shop_.database.remove(name()); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next node gives it up again.
  }
  co_await drop();
}

}  // namespace dsec::rollout
