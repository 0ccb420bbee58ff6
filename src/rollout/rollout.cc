#include "rollout/rollout.h"

#include <spdlog/spdlog.h>

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "rollout/job.h"
#include "rollout/publication.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr const char* kRolloutIsOver = "its rollout was over";
constexpr std::chrono::seconds kLongestRetryPause(10);

}  // namespace

uint64_t bytes_of(const Spec& spec) { return boost::json::serialize(object_of(spec)).size(); }

Rollout::Rollout(Workshop& shop, Job& job, Record record)
    : shop_(shop),
      job_(job),
      record_(std::move(record)),
      bytes_(bytes_of(record_.spec)),
      conversation_(std::make_shared<Conversation>(shop, job.partners(), record_, !record_.is_resumed)) {
  ++shop_.unfinished;
  shop_.unfinished_bytes += bytes_;
}

Rollout::~Rollout() {
  --shop_.unfinished;
  shop_.unfinished_bytes -= bytes_;
}

Status Rollout::status() const {
  Status status{record_.spec.name, record_.ending ? "running" : "queued", {}, {}, record_.spec.labels};
  if (posting_ && posting_->sandbox)
    return {status.name, "running", posting_->sandbox, posting_->worker, status.labels};
  if (!attempt_) return status;
  const auto if_started = [&](const std::string& id) {
    const auto sandbox = shop_.node.find_live(id);
    return sandbox && !sandbox->is_creating() ? std::optional(id) : std::nullopt;
  };
  status.sandbox = if_started(attempt_->sandbox_id());
  status.worker = if_started(attempt_->worker_id());
  if (status.worker) status.sandbox = attempt_->sandbox_id();  // Which the worker may have stopped.
  if (status.sandbox) status.state = "running";
  return status;
}

Task<> Rollout::store() {
  const Record copy = progress();
  co_await shop_.disk.run([&] { shop_.database.update({&copy, 1}); });
}

Task<> Rollout::take_report(const Ending& report) {
  if (record_.report && object_of(*record_.report) != object_of(report))
    throw Error(Code::invalid_argument, "this rollout has been reported, with other arguments");
  record_.report = report;
  co_await store();
}

bool Rollout::cancel(const std::string& reason) {
  if (record_.ending) return false;
  record_.ending = Ending::cancellation(reason);
  return true;
}

void Rollout::interrupt() {
  cancellation_.request();
  if (!attempt_) return;
  node::Filter graders{.project = record_.job.project, .job = record_.job.job};
  graders.labels.emplace_back(node::kGraderLabel, attempt_->sandbox_id());
  std::vector<std::shared_ptr<node::Sandbox>> awaited{shop_.node.find_live(attempt_->worker_id()),
                                                      shop_.node.find_live(attempt_->sandbox_id())};
  if (awaited[1] && awaited[1]->gradings > 0)
    std::ranges::copy(shop_.node.find_live(graders), std::back_inserter(awaited));
  for (const auto& sandbox : awaited) {
    if (sandbox) sandbox->end(node::EndReason::requested, "its rollout was cancelled");
  }
}

void Rollout::drop() {
  is_dropped_ = true;
  cancel({});
  interrupt();
  if (posting_) posting_->changed.set();
}

void Rollout::let_go() {
  cancellation_.request();
  if (posting_) posting_->changed.set();
  conversation_->end();
}

// Again and again, since a worker may be making more.
Task<> Rollout::stop_sandboxes(int64_t attempt) {
  const node::Filter own{.project = record_.job.project, .rollout = record_.id_of_attempt(attempt)};
  while (shop_.node.count(own) > 0 && !shop_.is_stopping.is_set()) {
    co_await shop_.node.stop_all(own, kRolloutIsOver);
    co_await async::yield();
  }
}

Task<> Rollout::make_attempts() {
  const std::function<void()> on_start = [this] {
    ticket_.reset();
    job_.tell_lead(*this);
  };
  while (!record_.ending) {
    if (record_.attempt > 1) {
      co_await store();
      co_await stop_sandboxes(record_.attempt - 1);
    }
    Ending ending = co_await attempt_.emplace(shop_, job_, record_, *conversation_, cancellation_)
                        .run(std::move(room_), on_start);
    if (record_.ending || is_let_go()) co_return;
    if (!ending.error || ending.error->code() != Code::preempted || record_.attempt > record_.spec.restarts) {
      record_.ending = std::move(ending);
      co_return;
    }
    spdlog::info("the rollout {} begins again: {}", quote(record_.spec.name), ending.error->what());
    attempt_.reset();
    conversation_->end();
    conversation_->close_earlier_log();
    co_await conversation_->log()->size();  // Its last writes must not be overtaken.
    ++record_.attempt;
    record_.report.reset();
    conversation_ = std::make_shared<Conversation>(shop_, job_.partners(), record_, true);
  }
}

// The ending is stored first, since it can't be worked out again without the sandboxes.
Task<> Rollout::finish() {
  co_await store();
  if (logs_.empty()) logs_ = co_await hold_logs(shop_, record_);
  if (record_.attempt > 1) co_await stop_sandboxes(record_.attempt - 1);
  co_await stop_sandboxes(record_.attempt);
  const bool is_wanted = co_await may_publish();
  if (is_let_go()) co_return;
  if (is_wanted) co_await publish(shop_, record_, *conversation_->log());
  co_await retire();
}

Task<> Rollout::retire() {
  if (job_.is_lead()) co_await shop_.backlog.value().remove(record_);
  const std::string name = job_.record().is_branch ? retired_name_of_posting(record_.id) : record_.spec.name;
  co_await shop_.disk.run([&] { shop_.database.retire(record_, name); });
}

Task<> Rollout::clear_away() try {
  co_await stop_sandboxes(record_.attempt);
  co_await shop_.disk.run([&] { shop_.database.discard(record_.id); });
} catch (const std::exception& error) {
  spdlog::warn("the rollout {} is dropped only until the next start: {}", quote(record_.spec.name),
               error.what());
}

Task<bool> Rollout::keep_trying(Task<> (Rollout::*step)()) {
  for (std::chrono::seconds pause(1); !is_let_go(); pause = std::min(2 * pause, kLongestRetryPause)) {
    try {
      co_await (this->*step)();
      break;
    } catch (const std::exception& error) {
      if (pause.count() == 1)
        spdlog::warn("the rollout {} waits to be stored: {}", quote(record_.spec.name), error.what());
    }
    co_await shop_.is_stopping.wait(pause);
  }
  co_return !is_let_go();
}

Task<bool> Rollout::live() {
  bool has_result = true;
  if (!job_.is_lead()) record_.node.clear();
  if (!record_.node.empty()) has_result = co_await keep_trying(&Rollout::run_elsewhere);
  if (has_result && !has_run_elsewhere_) has_result = co_await keep_trying(&Rollout::make_attempts);
  conversation_->end();
  room_.reset();
  ticket_.reset();
  if (has_result && !has_run_elsewhere_) has_result = co_await keep_trying(&Rollout::finish);
  if (is_dropped_) co_await clear_away();
  if (!shop_.is_stopping.is_set()) {
    conversation_->close_earlier_log();
    conversation_->log()->close();
  }
  co_return has_result;
}

}  // namespace dsec::rollout
