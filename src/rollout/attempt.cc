#include "rollout/attempt.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <cmath>

#include "base/text.h"
#include "codec/base64.h"
#include "codec/json.h"
#include "reward/verify.h"
#include "rollout/blame.h"

namespace dsec::rollout {
namespace {

namespace json = boost::json;
using async::Task;
using codec::field_or;

constexpr double kCreationPatience = 365 * 24 * 3600;  // A job is cancelled or abandoned instead.
constexpr async::Duration kOutagePatience = std::chrono::minutes(5);
constexpr async::Duration kFirstRetryPause = std::chrono::milliseconds(250);
constexpr async::Duration kLongestStartPause = std::chrono::seconds(15);
constexpr const char* kRunKey = "dsec.run";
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

// Tests that were kept from writing it give nothing, and must not get their agent out of being scored.
double reward_in(const json::object& verdict, const std::string& path, json::object& details) {
  const json::value* const file = verdict.at("files").as_object().if_contains(path);
  const std::string text = file == nullptr ? "" : codec::decode_base64(path, file->as_string());
  const std::optional<double> reward = parse_number<double>(trim(without_bom(text)));
  if (reward && std::isfinite(*reward)) return *reward;
  details["reason"] = codec::as_text(file == nullptr ? "the tests left no " + quote(path)
                                                     : quote(path) + " holds no number, but " + quote(text));
  return 0;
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

// While it waits for its worker, or that for a trainer.
void Attempt::keep_from_idling() {
  if (kept_) return;
  kept_ = shop_.node.find_live(sandbox_);
  if (kept_) activity_.emplace(*kept_).quieten();
}

// Room is taken for both at once, or sandboxes that wait for their workers could use a quota up.
Task<> Attempt::try_to_start() {
  keep_from_idling();
  const std::string& where = worker_.empty() ? sandbox_ : worker_;
  if (shop_.node.find_live(where)) co_return;
  // What has become of its command is on record, or is the error of its sandbox's end.
  if (record_.is_resumed) {
    const std::shared_ptr<journal::Log> log = co_await shop_.services.logs.find(where);
    if (log->has_key(kRunKey)) co_return;
  }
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
  iam::Ledger& ledger = shop_.services.iam.ledger();
  iam::Ledger::Charge room = std::move(room_);
  if (!room && job_.record().is_branch) room = ledger.force(account, need);  // Its lead has waited.
  if (!room) room = co_await ledger.await_room(account, need, cancellation_);
  for (node::Creation& creation : creations) {
    co_await await_job();
    creation.room = room;
    creation.start = node::Start();
    if (shop_.elsewhere != nullptr) shop_.elsewhere->note_images(creation.spec);
    const node::SandboxInfo info = co_await shop_.node.create(creation, cancellation_);
    const auto sandbox = co_await shop_.node.require_live(info.record.id);
    keep_from_idling();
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
                               .key = kRunKey};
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

Task<std::optional<Error>> Attempt::find_outside_cause(bool has_failed) {
  std::vector<std::string> sandboxes{sandbox_};
  if (!worker_.empty()) sandboxes.push_back(worker_);
  const Evidence evidence =
      co_await gather_evidence(shop_, job_, conversation_, sandboxes, has_failed, cancellation_);
  co_return judge(evidence);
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
  ending.reward = reward_file                  ? reward_in(verdict, *reward_file, ending.details)
                  : exit_code_of(verdict) == 0 ? 1
                                               : 0;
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
    // These are a shell's codes for that, and no policy has had a say yet.
    const Conversation::LastCall last = co_await conversation_.last_call();
    if (const int code = exit_code_of(summary); last.id.empty() && (code == 126 || code == 127)) {
      throw Error(code == 127 ? Code::command_not_found : Code::command_not_executable,
                  fmt::format("the agent ended with code {} before any model call: {}", code,
                              quote(trim(outcome.error_output.kept))));
    }
    cause = co_await find_outside_cause(has_failed_by_itself(summary));
  }
  if (cause && cause->code() == Code::preempted && record_.attempt <= record_.spec.restarts)
    throw Error(*cause);
  conversation_.end();
  if (record_.spec.verify) co_await grade(ending);
  if (cause) throw Error(*cause);
}

Task<> Attempt::follow_worker(Ending& ending) {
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
  const std::optional<Error> cause =
      co_await find_outside_cause(!record_.report && has_failed_by_itself(summary));
  if (cause) throw Error(*cause);
  if (record_.report) co_return;
  throw Error(Code::worker_failed,
              fmt::format("the worker ended with code {} ({}), and had reported nothing",
                          exit_code_of(summary), field_or<std::string>(summary, "outcome", {})));
}

Task<Ending> Attempt::run(iam::Ledger::Charge room, const std::function<void()>& on_start) {
  room_ = std::move(room);
  Ending ending{"completed"};
  try {
    co_await start_sandboxes();
    on_start();
    Task<> working = worker_.empty() ? work(ending) : follow_worker(ending);
    co_await std::move(working);
  } catch (const std::exception&) {
    ending.status = "failed";
    if (ending.reward) ending.details["doubtful_reward"] = *std::exchange(ending.reward, std::nullopt);
    ending.error = current_error();
  }
  co_return ending;
}

}  // namespace dsec::rollout
