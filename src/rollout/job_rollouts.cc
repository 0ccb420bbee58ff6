// The part of Job that takes rollouts, and gives their results.

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "base/text.h"
#include "codec/json.h"
#include "digest/sha256.h"
#include "rollout/job.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr uint64_t kMostUnfinished = 500'000;
constexpr uint64_t kMostUnfinishedBytes = kGiB;
constexpr std::chrono::seconds kReadersCheck(1);

void require_same_rollout(const Record& wanted, const std::string& fingerprint) {
  if (wanted.fingerprint == fingerprint) return;
  throw Error(Code::invalid_argument, "the rollout " + quote(wanted.spec.name) +
                                          " has been submitted with other arguments; give it a new name");
}

}  // namespace

void Job::start(Record record) {
  const auto rollout = std::make_shared<Rollout>(shop_, *this, std::move(record));
  rollouts_[Results::tag_of(rollout->record().spec.name)] = rollout;
  by_id_[rollout->record().id] = rollout;
  shop_.services.loop.spawn(see_through(shared_from_this(), rollout));
}

Task<> Job::see_through(std::shared_ptr<Job> self, std::shared_ptr<Rollout> rollout) {
  const bool has_result = co_await rollout->live();
  const std::string tag = Results::tag_of(rollout->record().spec.name);
  self->rollouts_.erase(tag);
  self->by_id_.erase(rollout->record().id);
  if (has_result)
    self->record_.is_branch ? self->tell_lead_of_result(rollout->record().id) : self->results_.add(tag);
  pulse(self->rollout_has_ended_);
}

std::shared_ptr<Rollout> Job::find_attempt(const std::string& id) const {
  const auto found = by_id_.find(id.substr(0, id.find('.')));
  std::shared_ptr<Rollout> rollout = found == by_id_.end() ? nullptr : found->second.lock();
  return rollout && rollout->is_attempt(id) ? rollout : nullptr;
}

Task<std::optional<Status>> Job::find_finished(const Record& wanted) {
  const std::vector<std::string> tags{Results::tag_of(wanted.spec.name)};
  std::optional<std::string> fingerprint;
  co_await shop_.disk.run(
      [&] { fingerprint = shop_.database.fingerprint_of_retired(name(), wanted.spec.name); });
  if (!fingerprint && results_.has(tags[0])) {  // Another node's, or an old one.
    const auto found = co_await shop_.results.get(name(), tags);
    if (found.at(0)) fingerprint = codec::field_or<std::string>(*found[0], "fingerprint", {});
  }
  if (!fingerprint) co_return std::nullopt;
  require_same_rollout(wanted, *fingerprint);
  co_return Status{
      wanted.spec.name, results_.has(tags[0]) ? "finished" : "acknowledged", {}, {}, wanted.spec.labels};
}

Task<> Job::begin(std::vector<Record> fresh) {
  if (is_let_go()) throw Error(Code::unavailable, "the node is stopping, or the project is being removed");
  is_stored_ = true;
  const JobRecord copy = record_;
  co_await shop_.disk.run([&] { shop_.database.put(copy, fresh); });
  for (Record& record : fresh) start(std::move(record));
  if (is_let_go()) let_go();
}

Task<std::vector<Status>> Job::submit(std::vector<Spec> specs, const std::string& token) {
  const auto turn = co_await submissions_.enter();
  co_await results_.look_at_store(false);
  std::vector<Status> statuses;
  std::vector<Record> fresh;
  uint64_t bytes = 0;
  for (Spec& spec : specs) {
    Record wanted{name(), std::move(spec), random_hex(12), {}, token, unix_now()};
    if (is_lead()) wanted.node = kUnplaced;
    wanted.fingerprint = sha256_hex(codec::canonical(object_of(wanted.spec))).substr(0, 32);
    if (const auto found = rollouts_.find(Results::tag_of(wanted.spec.name)); found != rollouts_.end()) {
      require_same_rollout(wanted, found->second->record().fingerprint);
      statuses.push_back(found->second->status());
      continue;
    }
    const std::optional<Status> finished = co_await find_finished(wanted);
    statuses.push_back(finished.value_or(Status{wanted.spec.name, "queued", {}, {}, wanted.spec.labels}));
    const auto twin = std::ranges::find(fresh, wanted.spec.name,
                                        [](const Record& each) -> auto& { return each.spec.name; });
    if (twin != fresh.end()) require_same_rollout(wanted, twin->fingerprint);
    if (finished || twin != fresh.end()) continue;
    bytes += bytes_of(wanted.spec);
    fresh.push_back(std::move(wanted));
  }
  touch();
  if (fresh.empty()) co_return statuses;
  if (rollouts_.size() + results_.count() + fresh.size() > kMostRollouts) {
    throw Error(
        Code::limit_exceeded,
        fmt::format("a job has at most {} rollouts whose results are not acknowledged", kMostRollouts));
  }
  if (shop_.unfinished + fresh.size() > kMostUnfinished ||
      shop_.unfinished_bytes + bytes > kMostUnfinishedBytes)
    throw Error(Code::overloaded, "the node has all the unfinished rollouts that it can hold");
  Task<> beginning = is_lead() ? begin_with_copies(std::move(fresh)) : begin(std::move(fresh));
  co_await std::move(beginning);
  co_return statuses;
}

Task<std::vector<std::string>> Job::cancel(const std::optional<std::vector<std::string>>& names,
                                           const std::string& reason) {
  std::vector<std::string> cancelled;
  std::vector<Record> changed;
  std::vector<std::shared_ptr<Rollout>> rollouts;
  const auto cancel_one = [&](const std::shared_ptr<Rollout>& rollout) {
    if (!rollout->cancel(reason)) return;
    rollouts.push_back(rollout);
    cancelled.push_back(rollout->record().spec.name);
    changed.push_back(rollout->progress());
  };
  if (!names) {
    for (const auto& [tag, rollout] : rollouts_) cancel_one(rollout);
  }
  for (const std::string& each : names.value_or(std::vector<std::string>())) {
    if (const auto found = rollouts_.find(Results::tag_of(each)); found != rollouts_.end())
      cancel_one(found->second);
  }
  try {
    co_await shop_.disk.run([&] { shop_.database.update(changed); });
  } catch (const Error& error) {
    spdlog::warn("a cancellation is stored only as its rollouts end: {}", error.what());
  }
  for (const auto& rollout : rollouts) rollout->interrupt();
  pulse(record_has_changed_);
  std::ranges::sort(cancelled);
  co_return cancelled;
}

Task<JobResults::Page> Job::read_results(const Reading& reading, const async::Cancellation& cancellation) {
  const auto deadline = async::Clock::now() + async::from_seconds(reading.wait);
  const std::string lease = record_.lease.id;
  for (std::string cursor = reading.cursor;;) {
    touch();
    co_await results_.look_at_store(shop_.services.images.is_shared());
    JobResults::Page page = co_await results_.read_after(cursor, reading.most);
    cursor = page.cursor;
    const bool has_more = page.left > 0;
    page.left += rollouts_.size();
    if (cancellation.is_requested() || is_let_go()) throw async::client_hung_up();
    const async::Duration time_left = deadline - async::Clock::now();
    if (!page.results.empty() || (page.left == 0 && !reading.follows) || lease != record_.lease.id)
      co_return page;
    if (has_more) continue;
    if (time_left <= async::Duration::zero()) co_return page;
    co_await rollout_has_ended_.wait(std::min<async::Duration>(time_left, kReadersCheck));
  }
}

Task<> Job::acknowledge(const std::vector<std::string>& names) {
  std::vector<std::string> tags;
  for (const std::string& each : names) {
    if (rollouts_.contains(tags.emplace_back(Results::tag_of(each))))
      throw Error(Code::invalid_argument, "the rollout " + quote(each) + " has no result yet");
  }
  touch();
  Task<> removing = results_.acknowledge(std::move(tags));
  co_await std::move(removing);
}

Task<> Job::send_trajectory(const std::string& rollout, async::Output& output) {
  const std::string tag = Results::tag_of(rollout);
  if (rollouts_.contains(tag))
    throw Error(Code::not_found,
                "the rollout " + quote(rollout) + " has no result yet; read its sandbox's log");
  const bool is_there = co_await shop_.results.send_trajectory(name(), tag, output);
  if (is_there) co_return;
  throw Error(Code::not_found,
              fmt::format("the job {} has no result of a rollout {}; an acknowledgement removes it",
                          quote(name().job), quote(rollout)));
}

std::vector<Status> Job::unfinished() const {
  std::vector<Status> statuses;
  statuses.reserve(rollouts_.size());
  for (const auto& [tag, rollout] : rollouts_) statuses.push_back(rollout->status());
  std::ranges::sort(statuses, {}, &Status::name);
  return statuses;
}

Task<JobInfo> Job::inspect() {
  co_await results_.look_at_store(false);
  JobInfo info{.record = record_,
               .has_trainer = partners_.switchboard->has_trainer() && !record_.has_lapsed,
               .results = results_.count(),
               .model_calls = partners_.switchboard->waiting()};
  for (const auto& [tag, rollout] : rollouts_)
    ++(rollout->status().state == "queued" ? info.queued : info.running);
  for (const auto& [node, outpost] : outposts_) info.model_calls += outpost->waiting_calls();
  if (!info.has_trainer && (record_.is_leased || !rollouts_.empty())) info.abandoned_at = abandoned_at();
  co_return info;
}

}  // namespace dsec::rollout
