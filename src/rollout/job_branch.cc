// The part of Job that runs rollouts for its lead, on another node. See Outpost.

#include <spdlog/spdlog.h>

#include <boost/json/value_from.hpp>
#include <set>

#include "base/text.h"
#include "codec/json.h"
#include "rollout/job.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr double kLetGoBranchIsKept = 60;

}  // namespace

void Job::follow_lead(double since, double patience) {
  record_.led_since = since;
  record_.lease.seconds = patience;
}

Task<> Job::serve_lead(async::Stream& stream) {
  if (is_let_go()) co_return;
  const Switchboard::Heard heard = [this](const boost::json::object& message) { hear_lead(message); };
  const bool has_left = co_await partners_.switchboard->serve(stream, heard);
  if (!has_left) co_return;
  record_.is_leased = false;
  record_.lease.abandon_after = kLetGoBranchIsKept;
  follow_record();
}

void Job::hear_lead(const boost::json::object& message) {
  heard_at_ = async::Clock::now();
  touch();
  if (const boost::json::value* const rollout = message.if_contains("run"))
    shop_.services.loop.spawn(take_posting(shared_from_this(), record_from(name(), rollout->as_object())));
  if (const boost::json::value* const only = message.if_contains("only")) {
    std::set<std::string_view> ids;
    for (const boost::json::value& id : only->as_array()) ids.insert(id.as_string());
    for (const auto& [tag, rollout] : rollouts_) {
      if (!ids.contains(rollout->record().id)) rollout->drop();
    }
    pulse(record_has_changed_);
  }
  if (!message.contains("paused")) return;

  const bool is_paused = codec::field_or(message, "paused", false);
  const bool is_news = record_.has_lapsed || !record_.is_leased || is_paused != record_.is_paused_on_request;
  record_.is_paused_on_request = is_paused;
  record_.has_lapsed = false;
  record_.is_leased = true;
  record_.lease.abandon_after = codec::field_or(message, "abandon_after", record_.lease.abandon_after);
  has_lead_a_trainer_ = codec::field_or(message, "has_trainer", false);
  if (codec::field_or(message, "has_heard_trainer", false)) trainer_heard_at_ = heard_at_;
  if (is_news) follow_record();
  partners_.switchboard->tell({{"waiting_calls", partners_.switchboard->queued()}});
}

void Job::tell_lead(const Rollout& rollout) const {
  const Status status = rollout.status();
  if (!record_.is_branch || !status.sandbox) return;
  partners_.switchboard->tell({{"id", rollout.record().id},
                               {"sandbox", *status.sandbox},
                               {"worker", boost::json::value_from(status.worker)}});
}

void Job::tell_lead_of_result(const std::string& id) const {
  partners_.switchboard->tell({{"id", id}, {"is_finished", true}});
}

// After a failure the lead is hung up on, and so says it all again.
Task<> Job::take_posting(std::shared_ptr<Job> self, Record record) try {
  const async::Turnstile::Place turn = co_await self->submissions_.enter();
  const std::string tag = Results::tag_of(record.spec.name);
  while (self->rollouts_.contains(tag) && !self->is_let_go()) {
    const std::shared_ptr<Rollout> known = self->rollouts_.at(tag);
    if (known->record().id == record.id) {
      const std::optional<std::vector<std::string>> names({record.spec.name});
      const auto reason =
          record.ending ? codec::field_or<std::string>(record.ending->details, "reason", {}) : "";
      if (record.ending) co_await self->cancel(names, reason);
      co_return self->tell_lead(*known);
    }
    known->drop();
    pulse(self->record_has_changed_);
    co_await self->rollout_has_ended_.wait();
  }
  if (self->is_let_go()) co_return;
  Workshop& shop = self->shop_;
  const JobRecord job = self->record_;
  bool is_finished = false;
  co_await shop.disk.run([&] {
    is_finished =
        shop.database.fingerprint_of_retired(job.name, retired_name_of_posting(record.id)).has_value();
    if (!is_finished) shop.database.put(job, {&record, 1});
  });
  if (is_finished) co_return self->tell_lead_of_result(record.id);
  self->start(std::move(record));
  if (self->is_let_go()) self->let_go();
} catch (const std::exception& error) {
  spdlog::warn("a rollout of the job {} can't be taken yet: {}", quote(self->name().job), error.what());
  self->partners_.switchboard->hang_up();
}

}  // namespace dsec::rollout
