#include "node/sandbox.h"

#include "base/process.h"
#include "node/agent_call.h"
#include "node/recovery.h"

namespace dsec::node {

using async::Task;

Sandbox::Sandbox(Services& services, Record record, std::shared_ptr<const backend::Instance> instance,
                 backend::Origin origin, const Past* past)
    : commands(instance || record.forked_from || past != nullptr ? 1 : 0),
      precedents(record.setting(),
                 instance ? services.records.precedents(record.id) : std::vector<int64_t>()),
      layers(instance ? instance->reliance() : nullptr, instance != nullptr),
      link(services, record.id),
      services_(services),
      record_(std::move(record)),
      state_(instance ? State::running : State::creating),
      origin_(std::move(origin)),
      instance_(std::move(instance)),
      pausing_(services, instance_ && instance_->is_frozen()),
      log_(record_.is_transient ? nullptr : services.logs.open(record_.id, !instance_ && past == nullptr)),
      has_moved_in_(past != nullptr) {
  if (!instance_ && !record_.start) record_.start.emplace();
  if (past != nullptr) {
    precedents = Precedents(record_.setting(), past->precedents);
    timeouts = past->timeouts;
    cut_outputs = past->cut_outputs;
  }
  if (record_.spec.gpu && record_.gpu_device)
    gpu = services.gpus.restore(*record_.gpu_device, gpu::parse_mode(*record_.spec.gpu));
}

Task<> Sandbox::live() {
  bool has_started = instance_ != nullptr;
  try {
    if (state_ == State::creating) {
      co_await start();
      has_started = true;
    } else {
      co_await pausing_.take_over(instance_);
      if (record_.network.is_linked) link.hand_on(*instance_);  // The last node may not have come so far.
    }
    co_await watch();
    if (!record_.end) co_return;
    co_await kill();
  } catch (const std::exception&) {
    const Error error = current_error();
    if (!settled_.is_set() && !record_.end) start_error_ = error;
    if (!has_started) services_.tally.note_failed_start(record_, given_up_for_.value_or(error));
    end(EndReason::lost, error.what());
  }
  if ((has_started || !start_error_) && !has_moved_out_) services_.tally.note_end(record_);
  if (record_.start) record_.start->break_off();
  co_await remove();
  charge.reset();
  if (log_) log_->close();
  settled_.set();
  gone_.set();
  let_go();
}

void Sandbox::let_go() {
  is_let_go_.set();
  letting_go.request();
  announce_change();
}

// The record goes first, or a node that died in between would leave a stopped sandbox looking lost.
Task<> Sandbox::kill() {
  try {
    const backend::Usage usage = instance_->usage();
    record_.end->peak_memory_bytes = usage.peak_memory_bytes;
    record_.end->cpu_seconds = usage.cpu_seconds;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its cgroups were removed from the host.
  }
  std::vector<Finding> findings;
  if (!has_moved_out_) findings = co_await examine();
  evidence_.findings = findings_to_json(findings);
  try {
    const bool leaves_no_record = has_moved_out_;
    co_await services_.record_writes.run([&] {
      if (leaves_no_record) return services_.records.remove(record_.id);
      if (!findings.empty()) services_.records.set_evidence(record_.id, evidence_);
      services_.records.set_end(record_.id, *record_.end, record_.start);
    });
    end_is_stored_ = true;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): remove() tries again, with more room.
  }
  instance_->kill();
  co_await pausing_.release(instance_);
  while (!wait_readable(instance_->exit_fd(), {})) {
    const bool was_woken = co_await exit_->wait(async::Ready::to_read, kCheckInterval);
    if (!was_woken) free_agent();
  }
}

void Sandbox::free_agent() const {
  try {
    instance_->free_agent();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is ending, or the next check will do.
  }
}

Task<> Sandbox::remove() {
  exit_.reset();
  pass_.reset();
  services_.monitor.remove(vitals_);
  evidence_.refusals = co_await link.remove();
  auto instance = std::move(instance_);
  bool stored = end_is_stored_;
  const bool leaves_no_record = start_error_ || has_moved_out_;
  // The disk goes first, since its room may be what the record needs.
  co_await services_.removals.run([&] {
    attempt(record_.id, [&] { services_.backend.remove(record_.id); });
    instance.reset();
    stored = stored || attempt(record_.id, [&] {
               leaves_no_record ? services_.records.remove(record_.id)
                                : services_.records.set_end(record_.id, *record_.end, record_.start);
             });
    if (evidence_ != Evidence())
      attempt(record_.id, [&] { services_.records.set_evidence(record_.id, evidence_); });
  });
  end_is_stored_ = stored;
  gpu.reset();
}

void Sandbox::end(EndReason reason, std::string message) {
  if (record_.end) return;
  record_.end = End{reason, std::move(message), unix_now()};
  state_ = State::stopping;
  is_wanted_ = false;
  ending_.request();
  if (exit_) exit_->wake(async::Ready::to_read);
}

void Sandbox::give_up_start(const Error& why) {
  if (!is_creating() || record_.end) return;
  given_up_for_ = why;
  end(EndReason::cancelled, why.what());
}

void Sandbox::end_as_moved() {
  has_moved_out_ = true;
  end(EndReason::requested, "it has moved to another node");
}

Error Sandbox::note_death() {
  const std::optional<Error> words = instance_ ? instance_->last_words() : std::nullopt;
  const bool had_ended = record_.end.has_value();
  end(words && words->fault() == Fault::sandbox ? EndReason::crashed : EndReason::lost,
      words ? words->what() : "its agent died");
  return words || had_ended ? error_of_ended(record_) : agent_died(record_);
}

bool Sandbox::end_if_storage_is_lost() {
  if (layers.are_lost()) {
    end(EndReason::lost, LayerBlame::kLoss);
  } else if (instance_ && instance_->has_lost_writes()) {
    end(EndReason::lost, "the node's disk was full or failing, and lost some of what the sandbox wrote");
  } else {
    return false;
  }
  return true;
}

Task<bool> Sandbox::has_level(uint32_t level) {
  // A full VM's agent comes with its disk, and may be any since the first that ran in one.
  constexpr uint32_t kLevelOfEveryDisk = 3;
  if ((level > 0 && !agent_level_) || (level > kLevelOfEveryDisk && record_.spec.computer)) {
    const auto status = co_await ping(services_.loop, *instance_);
    if (record_.end) throw error_of_ended(record_);
    if (!status) throw note_death();
    agent_level_ = status->level;
  }
  co_return level <= agent_level_.value_or(0);
}

Task<std::string> Sandbox::console() {
  if (!record_.spec.is_vm()) throw Error(Code::unsupported, "only a VM has a console");
  co_await wait_until_running(async::kForever);
  AgentCall call(services_.loop, *instance_);
  co_await call.send(wire::Type::read_console);
  const auto reply = co_await call.receive();
  if (!reply) throw note_death();
  co_return std::string(reply->payload);
}

Task<> Sandbox::store_precedents(std::vector<int64_t> hashes) {
  try {
    co_await services_.record_writes.run([&] { services_.records.add_precedents(record_.id, hashes); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they still hold until a restart.
  }
}

void Sandbox::detach() {
  is_detached_ = true;
  let_go();
  if (exit_) exit_->wake(async::Ready::to_read);
}

Task<bool> Sandbox::wait_until_running(async::Duration patience) {
  const bool in_time = co_await settled_.wait(patience);
  if (start_error_ && in_time) throw Error(*start_error_);
  if (record_.end && in_time) throw error_of_ended(record_);
  co_return in_time;
}

Task<> Sandbox::wait_until_gone() { co_await gone_.wait(); }

State Sandbox::state() const {
  return state_ == State::running && is_paused() && !pausing_.is_brief() ? State::paused : state_;
}

SandboxInfo Sandbox::info() const {
  if (gone_.is_set()) return info_of_ended(record_, services_.records.node_id());
  SandboxInfo info{.record = record_,
                   .state = state(),
                   .reclaimed_bytes = pausing_.reclaimed_bytes(),
                   .node = services_.records.node_id(),
                   .calls = activities_};
  if (is_queued_) info.record.start.value().note_hindrance(services_.admission.hindrance());
  if (const auto time = since_pause())
    info.seconds_since_pause = std::chrono::duration<double>(*time).count();
  return info;
}

}  // namespace dsec::node
