#include "rollout/attempt.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <cmath>

#include "base/text.h"
#include "codec/base64.h"
#include "codec/json.h"
#include "reward/verify.h"
#include "rollout/job.h"

namespace dsec::rollout {
namespace {

namespace json = boost::json;
using async::Task;
using codec::field_or;

constexpr double kCreationPatience = 365 * 24 * 3600;  // A job is cancelled or abandoned instead.
constexpr async::Duration kOutagePatience = std::chrono::minutes(5);
constexpr async::Duration kFirstRetryPause = std::chrono::milliseconds(250);
constexpr async::Duration kLongestStartPause = std::chrono::seconds(15);
constexpr double kDefaultTimeout = 24 * 3600;
constexpr uint64_t kDefaultMaxOutput = 4 * kMiB;
constexpr size_t kShownOutputBytes = 64 * kKiB;

// With the end of each output, where an error usually is.
json::object summary_of(const journal::Outcome& outcome) {
  json::object object = json::parse(outcome.result.kept).as_object();
  for (const auto& [name, bytes] :
       {std::pair("stdout", &outcome.output), {"stderr", &outcome.error_output}}) {
    const size_t skipped = bytes->kept.size() - std::min(bytes->kept.size(), kShownOutputBytes);
    object[name] = codec::to_base64(std::string_view(bytes->kept).substr(skipped));
    if (skipped > 0) object["truncated"] = true;
  }
  return object;
}

int exit_code_of(const json::object& summary) { return field_or(summary, "exit_code", 0); }

// A timeout stands still with its sandbox, and no pause uses memory up.
bool has_failed_by_itself(const json::object& summary) {
  const auto outcome = field_or<std::string>(summary, "outcome", {});
  return exit_code_of(summary) != 0 && (outcome == "exited" || outcome == "signaled");
}

// Tests that were kept from writing it give nothing, and must not get their agent out of being scored.
double reward_in(const json::object& verdict, const std::string& path) {
  const json::value* const file = verdict.at("files").as_object().if_contains(path);
  if (file == nullptr) return 0;
  const std::string text = codec::decode_base64(path, file->as_string());
  const double reward = parse_number<double>(trim(without_bom(text))).value_or(0);
  return std::isfinite(reward) ? reward : 0;
}

bool ran_at(const wire::Exit& exit, double unix_seconds) {
  const auto time = (async::Clock::now() - async::from_seconds(unix_now() - unix_seconds)).time_since_epoch();
  return std::chrono::microseconds(exit.began_us) <= time && time <= std::chrono::microseconds(exit.ended_us);
}

double last_given_up(const std::string& refusals) {
  double last = 0;
  const json::value parsed = json::parse(refusals);
  for (const json::value& each : parsed.as_array()) {
    if (each.at("reason") == net::kCallGivenUp || each.at("reason") == net::kStreamBroken)
      last = std::max(last, each.at("last_at").to_number<double>());
  }
  return last;
}

}  // namespace

Attempt::Attempt(Workshop& shop, Job& job, const Record& record, Conversation& conversation,
                 async::Cancellation& cancellation)
    : shop_(shop),
      job_(job),
      record_(record),
      conversation_(conversation),
      cancellation_(cancellation),
      id_(record.id_of_attempt(record.attempt)),
      sandbox_(shop.node.id_for(record.job.project, id_, "dsec.sandbox")),
      worker_(record.spec.worker ? shop.node.id_for(record.job.project, id_, "dsec.worker") : "") {}

Task<> Attempt::await_job() {
  co_await job_.wait_while_paused(cancellation_);
  if (cancellation_.is_requested()) throw async::client_hung_up();
}

// Room is taken for both at once, or sandboxes that wait for their workers could use a quota up.
Task<> Attempt::try_to_start() {
  if (shop_.node.find_live(worker_.empty() ? sandbox_ : worker_)) co_return;
  const async::Turnstile::Place turn = co_await job_.starts.enter(cancellation_);
  co_await await_job();
  std::vector<node::Creation> creations;
  iam::Amounts need{};
  for (const bool is_worker : {false, true}) {
    if (is_worker ? worker_.empty() : shop_.node.find_live(sandbox_) != nullptr) continue;
    const json::object& arguments = is_worker ? *record_.spec.worker : record_.spec.sandbox;
    node::Creation creation = co_await shop_.hands->plan(record_, arguments);
    creation.key = is_worker ? "dsec.worker" : "dsec.sandbox";
    creation.timeout = kCreationPatience;
    creation.rollout = id_;
    creation.is_worker = is_worker;
    iam::add(need, shop_.node.need_for(creation));
    creations.push_back(std::move(creation));
  }
  const iam::Ledger::Account account{creations.at(0).owner, record_.job.job};
  const iam::Ledger::Charge room =
      co_await shop_.services.iam.ledger().await_room(account, need, cancellation_);
  for (node::Creation& creation : creations) {
    co_await await_job();
    creation.room = room;
    const node::SandboxInfo info = co_await shop_.node.create(creation, cancellation_);
    const auto sandbox = co_await shop_.node.require_live(info.record.id);
    co_await job_.partners().stillness->admit(sandbox);
  }
}

// Nothing has run yet, so it can wait for a node that is full, and for a while for a store or a registry.
Task<> Attempt::start_sandboxes() {
  std::optional<async::Clock::time_point> deadline;
  for (async::Duration pause = kFirstRetryPause;; pause = std::min(2 * pause, kLongestStartPause)) {
    try {
      co_return co_await try_to_start();
    } catch (const Error& error) {
      const bool may_pass =
          error.retryable() && error.code() != Code::sandbox_lost && !cancellation_.is_requested();
      if (error.code() == Code::overloaded || !deadline) deadline = async::Clock::now() + kOutagePatience;
      if (!may_pass || async::Clock::now() > *deadline) throw;
    }
    async::Event is_cancelled;
    const async::Cancellation::Hook hook(cancellation_, [&] { is_cancelled.set(); });
    co_await is_cancelled.wait(pause);
  }
}

Task<journal::Outcome> Attempt::run_command(const std::string& where) {
  journal::Operation operation{.name = "exec",
                               .arguments = record_.spec.run,
                               .input = journal::Bytes::of(record_.spec.input),
                               .key = "dsec.run"};
  json::object& arguments = operation.arguments;
  arguments["timeout"] = field_or(arguments, "timeout", kDefaultTimeout);
  arguments["max_output"] = field_or(arguments, "max_output", kDefaultMaxOutput);
  if (where == worker_) {
    if (!arguments["env"].is_object()) arguments["env"].emplace_object();
    arguments["env"].as_object().insert({{"DSEC_ENDPOINT", std::string("http://") + net::kApiHost},
                                         {"DSEC_JOB", record_.job.job},
                                         {"DSEC_ROLLOUT", record_.spec.name},
                                         {"DSEC_SANDBOX", sandbox_}});
  }
  co_await await_job();
  co_return co_await shop_.hands->perform(record_.job, where, operation, cancellation_);
}

// Whether the agent ended because of what became of its last model call.
Task<std::optional<Error>> Attempt::find_outside_cause(const std::string& where, bool has_failed) {
  const Conversation::LastCall last = co_await conversation_.last_call();
  const bool is_unanswered = !last.id.empty() && last.status == 0;
  bool was_disturbed = last.was_held_up && (has_failed || is_unanswered);
  if (is_unanswered && !was_disturbed) {
    const bool is_there = co_await job_.partners().switchboard->hears_from_trainer();
    was_disturbed = !is_there;
  }
  const std::set<std::string> askers{sandbox_, where};
  for (const std::string& id : askers) {
    const std::string refusals = co_await shop_.node.network_refusals(id);
    was_disturbed = was_disturbed || last_given_up(refusals) > last.at;
    // An agent can be quicker to fail of the gateway's death than the node is to learn of that.
    const auto sandbox = shop_.node.find_live(id);
    if (sandbox && is_unanswered) sandbox->link.check(sandbox->longest_failure);
  }
  if (was_disturbed)
    co_return Error(Code::preempted, "the agent did not outlast a model call that was held up or cut off");
  if (last.status >= 500 || last.status == 429 || last.status == 401 || last.status == 403) {
    co_return Error(Code::model_failed,
                    fmt::format("the agent's last model call was answered with the status {}", last.status));
  }
  co_return std::nullopt;
}

Task<> Attempt::grade(Ending& ending) {
  journal::Operation operation{.name = "verify", .arguments = *record_.spec.verify, .key = "dsec.verify"};
  json::object& arguments = operation.arguments;
  arguments["max_output"] = field_or(arguments, "max_output", kDefaultMaxOutput);
  const std::optional<std::string>& reward_file = record_.spec.reward_file;
  if (reward_file) {
    if (!arguments["fetch"].is_array()) arguments["fetch"].emplace_array();
    arguments["fetch"].as_array().emplace_back(*reward_file);
  }
  const journal::Outcome outcome =
      co_await shop_.hands->perform(record_.job, sandbox_, operation, cancellation_);
  if (outcome.error && outcome.error->fault() != Fault::sandbox) throw outcome.error->within("verify");
  if (outcome.error) {
    ending.error = outcome.error;
    ending.reward = 0;
    co_return;
  }
  const json::object verdict = summary_of(outcome);
  ending.reward = reward_file ? reward_in(verdict, *reward_file) : exit_code_of(verdict) == 0 ? 1 : 0;
  ending.details["verdict"] = verdict;
}

Task<> Attempt::work(Ending& ending) {
  // Or the agent would work in vain.
  const boost::json::value* const keep =
      record_.spec.verify ? record_.spec.verify->if_contains("keep") : nullptr;
  if (const auto sandbox = shop_.node.find_live(sandbox_);
      sandbox && record_.spec.verify && (keep == nullptr || keep->is_null()))
    reward::require_workdir(sandbox->record());
  const journal::Outcome outcome = co_await run_command(sandbox_);
  if (outcome.error && outcome.error->fault() != Fault::sandbox) throw Error(*outcome.error);
  ending.error = outcome.error;
  std::optional<Error> cause;
  if (!outcome.error) {
    const json::object summary = summary_of(outcome);
    ending.details["run"] = summary;
    cause = co_await find_outside_cause(sandbox_, has_failed_by_itself(summary));
  }
  if (cause && cause->code() == Code::preempted) throw Error(*cause);
  conversation_.end();
  if (record_.spec.verify) co_await grade(ending);
  if (cause) throw Error(*cause);
}

Task<> Attempt::follow_worker(Ending& ending) {
  // Its idle time must not run out while the worker waits for a trainer.
  const std::shared_ptr<node::Sandbox> sandbox = shop_.node.find_live(sandbox_);
  std::optional<node::Sandbox::Activity> in_use;
  if (sandbox) in_use.emplace(*sandbox).quieten();
  const journal::Outcome outcome = co_await run_command(worker_);
  const json::object summary = outcome.error ? json::object() : summary_of(outcome);
  if (record_.report) ending = *record_.report;
  if (!outcome.error) ending.details["run"] = summary;
  // Whatever the worker made of it.
  const node::SandboxInfo info = co_await shop_.node.inspect(sandbox_);
  if (info.record.end && info.record.end->reason == node::EndReason::lost) throw error_of_ended(info.record);
  if (!record_.report && outcome.error) {
    if (outcome.error->fault() != Fault::sandbox) throw outcome.error->within("the worker");
    throw Error(Code::worker_failed, outcome.error->what());
  }
  if (ending.status == "failed") co_return;
  const Conversation::LastCall last = co_await conversation_.last_call();
  const bool has_agent_failed =
      sandbox && last.sandbox == sandbox_ && ran_at(sandbox->longest_failure, last.at);
  const bool has_failed = has_agent_failed || (!record_.report && has_failed_by_itself(summary));
  const std::optional<Error> cause = co_await find_outside_cause(worker_, has_failed);
  if (cause) throw Error(*cause);
  if (record_.report) co_return;
  throw Error(Code::worker_failed,
              fmt::format("the worker ended with code {} ({}), and had reported nothing",
                          exit_code_of(summary), field_or<std::string>(summary, "outcome", {})));
}

Task<Ending> Attempt::run() {
  Ending ending{"completed"};
  try {
    co_await start_sandboxes();
    Task<> working = worker_.empty() ? work(ending) : follow_worker(ending);
    co_await std::move(working);
  } catch (const std::exception&) {
    ending.status = "failed";
    ending.reward.reset();
    ending.error = current_error();
  }
  co_return ending;
}

}  // namespace dsec::rollout
