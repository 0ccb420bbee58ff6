#include "node/sandbox.h"

#include <spdlog/spdlog.h>

#include "base/process.h"
#include "node/agent_call.h"
#include "node/needs.h"
#include "node/recovery.h"

namespace dsec::node {
namespace {

using async::Clock;
using async::Task;

// Also how late the stop of an idle sandbox can be, if its idle time is shorter than this.
constexpr async::Duration kCheckInterval = std::chrono::seconds(1);
constexpr async::Duration kQuietCheckInterval = std::chrono::seconds(10);
constexpr uint64_t kLongestAgoUs = uint64_t{1} << 50;  // More would overflow the clock.
constexpr std::chrono::seconds kSurveyPatience(60);
constexpr async::Duration kPingPatience = std::chrono::seconds(3);
constexpr async::Duration kLongestRetryPause = std::chrono::seconds(30);
constexpr async::Duration kLongestUnaskedWork = std::chrono::hours(24);

Task<> survey(Services& services, std::weak_ptr<const backend::Instance> instance,
              std::shared_ptr<async::Event> is_over) {
  try {
    co_await services.disk_surveys.run([&] {
      if (const auto held = instance.lock()) held->survey_disk();
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has just ended.
  }
  is_over->set();
}

}  // namespace

Sandbox::Activity::Activity(Sandbox& sandbox) : sandbox_(sandbox) {
  ++sandbox_.activities_;
  if (sandbox_.loud_activities_++ == 0) sandbox_.services_.monitor.note_calls(*sandbox_.vitals_, true);
  if (sandbox_.exit_ && !std::exchange(sandbox_.is_checking_, true))
    sandbox_.exit_->wake(async::Ready::to_read);
}

void Sandbox::Activity::quieten() {
  if (!std::exchange(is_quiet_, true) && --sandbox_.loud_activities_ == 0)
    sandbox_.services_.monitor.note_calls(*sandbox_.vitals_, false);
}

Sandbox::Activity::~Activity() {
  quieten();
  --sandbox_.activities_;
  sandbox_.last_active_ = sandbox_.last_call_ = Clock::now();
}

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
  if (past != nullptr) {
    precedents = Precedents(record_.setting(), past->precedents);
    timeouts = past->timeouts;
    cut_outputs = past->cut_outputs;
  }
  if (record_.spec.gpu && record_.gpu_device)
    gpu = services.gpus.restore(*record_.gpu_device, gpu::parse_mode(*record_.spec.gpu));
}

Task<> Sandbox::live() {
  try {
    if (state_ == State::creating) {
      co_await start();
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
    end(EndReason::lost, error.what());
  }
  co_await remove();
  charge.reset();
  if (log_) log_->close();
  settled_.set();
  gone_.set();
  is_let_go_.set();
}

Task<> Sandbox::wait_for_admission() {
  const std::string job = record_.owner.queue_for(record_.spec.job);
  const uint64_t memory_limit = record_.spec.limits().memory_bytes;
  services_.monitor.wake();
  is_queued_ = true;
  pass_ = co_await services_.admission.enter(job, memory_limit, record_.is_grader(), ending_);
  is_queued_ = false;
}

Task<> Sandbox::start() {
  const std::vector<std::string> images = record_.images.references;
  if (record_.spec.gpu) services_.gpus.require_any();
  std::shared_ptr<const image::Stack> fetched;  // Held, so that the start finds it at hand.
  if (!origin_.stack && services_.images.nearness(images) != image::Nearness::at_hand)
    fetched = co_await services_.cold_stacks.get(record_.images, ending_);
  if (record_.spec.gpu && !gpu)
    gpu = co_await services_.gpus.acquire(gpu::parse_mode(*record_.spec.gpu), Gpus::Holder::sandbox, ending_);
  if (gpu) record_.gpu_device = gpu->name;
  backend::Limits limits = record_.spec.limits();
  limits.gpu = gpu.get();
  // Before its admission, or others would queue behind the boot of a template.
  if (limits.has_own_kernel) {
    co_await services_.warm_ups.run([&] {
      if (is_wanted_)
        services_.backend.warm_up(origin_.stack ? origin_ : services_.backend.origin_of(images), limits);
    });
  }
  co_await wait_for_admission();
  // A fork, or one that has moved, is as it was before, whatever it had done to its user or directory.
  const bool is_new = !record_.forked_from && !has_moved_in_;
  bool needs_preparing = false;
  const bool needs_link = record_.network.is_linked;
  const bool needs_boot = record_.spec.computer && is_new;
  Record stored = record_;
  std::shared_ptr<const backend::Instance> started;
  co_await services_.starts.run([&] {
    if (is_wanted_) {
      // By name, since a name may have moved to another image while this waited.
      started = services_.backend.start(
          stored.id, origin_.stack ? origin_ : services_.backend.origin_of(images), limits);
      stored.image_digests = started->image_digests();
      stored.inherit(started->base_defaults());
      if (const backend::Computer* const computer = started->computer()) {
        stored.hardware = computer->hardware();
        if (!has_moved_in_) stored.started_by = computer->started_by();
      }
      const Setting setting = stored.setting();
      needs_preparing =
          is_new && stored.has_agent() &&
          (setting.user != "root" || (setting.workdir != "/" && !started->has_directory(setting.workdir)));
    }
  });
  if (pass_) pass_->note_started();
  record_.image_digests = stored.image_digests;
  record_.hardware = stored.hardware;
  record_.started_by = stored.started_by;
  if (started) record_.inherit(started->base_defaults());
  if (!has_moved_in_) precedents = Precedents(record_.setting(), {});
  instance_ = std::move(started);
  if (instance_) origin_ = {};
  if (instance_) layers = LayerBlame(instance_->reliance(), false);
  if (charge && record_.hardware && !record_.end) charge->resize(need_of(record_, services_.gpus.sharers()));
  static_assert(wire::kLevel == 3,
                "a full VM's agent comes with its disk, and must now be asked for its level");
  agent_level_ = wire::kLevel;
  // Before its link, so that a guest whose move may yet fail reaches nobody.
  if (has_moved_in_ && !record_.end) co_await pausing_.freeze(instance_);
  if (needs_link && !record_.end) {
    const auto turn = co_await link.wait_for_turn();
    co_await link.apply(*instance_, record_, record_.network);
  }
  if (needs_boot && !record_.end) co_await await_boot();
  if (needs_preparing && !record_.end) co_await prepare(false);
  if (log_ && !has_moved_in_ && !record_.end) co_await log_creation();
  // The record comes last, or the next node could adopt a sandbox that is half made.
  if (!record_.is_transient && !has_moved_out_) {
    const std::vector<int64_t> hashes = has_moved_in_ ? precedents.hashes() : std::vector<int64_t>();
    co_await services_.record_writes.run([&] {
      services_.records.add(stored);
      if (!hashes.empty()) services_.records.add_precedents(stored.id, hashes);
    });
  }
  if (record_.end) throw error_of_ended(record_);
  state_ = State::running;
}

// On the loop, since it may take minutes, and must hold up no other start.
Task<> Sandbox::await_boot() {
  AgentCall call(services_.loop, *instance_);
  const async::Cancellation::Hook hook(ending_, [&] { call.cancel(); });
  co_await call.send(wire::Type::await_boot);
  const auto reply = co_await call.receive();
  if (record_.end) co_return;
  if (!reply) {
    const Error error = instance_->last_words().value_or(Error(Code::sandbox_lost, "its keeper has gone"));
    if (error.code() == Code::boot_failed) layers.check_since({});
    throw Error(error);
  }
  if (record_.spec.images().size() == 1 && !record_.is_grader()) co_return;
  try {
    co_await services_.tree_transfers.run([&] { instance_->computer()->lay_images(); });
  } catch (const Error&) {
    layers.check_since({});
    throw;
  }
}

Task<> Sandbox::prepare(bool even_if_there) {
  const Setting setting = record_.setting();
  const std::string request = wire::encode(
      wire::FileRequest{.path = setting.workdir, .user = setting.user, .hands_over = even_if_there});
  AgentCall call(services_.loop, *instance_);
  co_await call.send(wire::Type::prepare, request);
  const auto reply = co_await call.receive();
  layers.check_since({});
  if (!reply) throw Error(Code::internal, "the sandbox's agent did not answer");
  if (reply->type != wire::Type::failure) co_return;
  const Error error = wire::decode_failure(reply->payload);
  if (error.code() == Code::unknown_user)
    throw error.within(record_.spec.init_user ? "init_user" : "the base image's USER");
  throw error.within(record_.spec.workdir ? "workdir" : "the base image's WORKDIR");
}

// Calls don't move the timer. An idle sandbox wakes once for each idle time, and a busy one at each check.
Task<> Sandbox::watch() {
  exit_.emplace(services_.loop, instance_->exit_fd());
  vitals_->instance = instance_;
  vitals_->job = record_.owner.queue_for(record_.spec.job);
  vitals_->began = Clock::now();
  vitals_->yields = record_.spec.limits().cpu_class == backend::CpuClass::best_effort;
  services_.monitor.add(vitals_);
  if (loud_activities_ > 0) services_.monitor.note_calls(*vitals_, true);
  settled_.set();
  last_active_ = Clock::now();
  const async::Duration idle_time = async::from_seconds(record_.spec.ttl_running_stop);
  while (!record_.end && !is_detached_) {
    const async::Duration idle_left = pausing_.is_paused() ? async::kForever
                                      : activities_ > 0    ? idle_time
                                                           : last_active_ + idle_time - Clock::now();
    if (idle_left <= async::Duration::zero()) {
      co_await end_if_idle();
      continue;
    }
    const bool is_awaited = activities_ > 0 && !pausing_.is_paused();
    is_checking_ = is_awaited && loud_activities_ > 0;
    const async::Duration time = is_checking_ ? kCheckInterval
                                 : is_awaited ? std::min(kQuietCheckInterval, idle_left)
                                              : idle_left;
    const bool was_woken = co_await exit_->wait(async::Ready::to_read, time);
    if (wait_readable(instance_->exit_fd(), {})) co_return void(note_death());
    if (!was_woken && end_if_storage_is_lost()) co_return;
    if (is_awaited && !was_woken) free_agent();
  }
}

// Their calls, and not their activity, or two that name each other would never be idle.
Clock::time_point Sandbox::last_call_of_users() const {
  Clock::time_point last;
  for (const auto& [id, held] : users) {
    const auto user = held.lock();
    if (user && user->peers.contains(record_.id))
      last = std::max(last, user->activities_ > 0 ? Clock::now() : user->last_call_);
  }
  return last;
}

// Only the agent knows of a client that was cut off from its command. Computing counts while a spawned
// process runs, and only so long, or a loop that a command left behind would keep its sandbox for ever.
Task<> Sandbox::end_if_idle() {
  last_active_ = std::max(last_active_, last_call_of_users());
  if (last_active_ + async::from_seconds(record_.spec.ttl_running_stop) > Clock::now()) co_return;
  const Clock::time_point idle_since = last_active_;
  std::optional<wire::Status> status;
  try {
    status = co_await ping(services_.loop, *instance_, kPingPatience);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a stuck agent must not keep its sandbox.
  }
  if (activities_ > 0 || last_active_ != idle_since || is_detached_) co_return;
  if (status && status->is_awaited) {
    last_active_ = Clock::now() + kCheckInterval;
    co_return;
  }
  if (status && status->since_spawned_us != wire::kUnlimited) {
    const std::chrono::microseconds since_spawned(
        std::min<uint64_t>(status->since_spawned_us, kLongestAgoUs));
    const Clock::time_point computed_at = vitals_->pulse.is_working ? Clock::now() : vitals_->computed_at;
    last_active_ =
        std::max(last_active_, std::min<Clock::time_point>({computed_at, Clock::now() - since_spawned,
                                                            last_call_ + kLongestUnaskedWork}));
    if (last_active_ + async::from_seconds(record_.spec.ttl_running_stop) > Clock::now()) co_return;
  }
  end(EndReason::idle, fmt::format("it was idle for {} s", record_.spec.ttl_running_stop));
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
      services_.records.set_end(record_.id, *record_.end);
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
  if (record_.end->reason == EndReason::lost && !start_error_) {
    spdlog::warn("{}", error_of_ended(record_).what());
  }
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
                                : services_.records.set_end(record_.id, *record_.end);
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
  if (level > 0 && !agent_level_) {
    const auto status = co_await ping(services_.loop, *instance_);
    if (record_.end) throw error_of_ended(record_);
    if (!status) throw note_death();
    agent_level_ = status->level;
  }
  co_return level <= agent_level_.value_or(0);
}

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

Task<std::string> Sandbox::console() {
  if (!record_.spec.is_vm()) throw Error(Code::unsupported, "only a VM has a console");
  co_await wait_until_running(async::kForever);
  AgentCall call(services_.loop, *instance_);
  co_await call.send(wire::Type::read_console);
  const auto reply = co_await call.receive();
  if (!reply) throw note_death();
  co_return std::string(reply->payload);
}

Task<> Sandbox::store_network(const Network& network) {
  co_await services_.record_writes.run([&] { services_.records.set_network(record_.id, network); });
}

// The record goes first, so that the next node finishes what this one began.
Task<> Sandbox::change_network(const Network* wanted) {
  const Activity activity(*this);
  co_await wait_until_running(async::kForever);
  const bool can_be_linked = co_await has_level(3);
  const auto turn = co_await link.wait_for_turn();
  if (record_.end) throw error_of_ended(record_);
  if (wanted == nullptr ? record_.network.is_linked : !wanted->is_linked && !record_.network.is_linked)
    co_return;
  if (!can_be_linked)
    throw Error(Code::unsupported,
                "sandbox " + record_.id + " was started by an older dsec, which has no network rules");
  Network network = wanted == nullptr ? record_.network : *wanted;
  network.is_linked = true;
  co_await store_network(network);
  // From here on, a gateway that dies brings restore_link() in line behind this.
  record_.network.is_linked = true;
  std::optional<Error> failure;
  try {
    co_await link.apply(*instance_, record_, network);
    record_.network = std::move(network);
    co_return;
  } catch (const Error& error) {
    failure = record_.end ? error_of_ended(record_) : error;
  }
  record_.network.is_linked = link.has_been_made();
  co_await store_network(record_.network);
  throw Error(*failure);
}

Task<> Sandbox::restore_link() {
  for (async::Duration pause = kCheckInterval; !is_detached_;
       pause = std::min(2 * pause, kLongestRetryPause)) {
    try {
      const auto turn = co_await link.wait_for_turn();
      if (instance() && record_.network.is_linked) co_await link.apply(*instance_, record_, record_.network);
      co_return;
    } catch (const std::exception& error) {
      if (!record_.end) spdlog::warn("{} has no network yet: {}", record_.id, error.what());
    }
    co_await is_let_go_.wait(pause);
  }
}

Task<> Sandbox::log_creation() {
  const journal::Operation operation{
      .name = "create", .arguments = std::exchange(creation_arguments, {}), .at = record_.created_at};
  const journal::Outcome outcome{.duration = unix_now() - record_.created_at};
  try {
    co_await log_->add(operation, outcome);
  } catch (const Error& error) {
    spdlog::warn("the log of {} lacks its creation: {}", record_.id, error.what());
  }
}

Task<> Sandbox::store_precedents(std::vector<int64_t> hashes) {
  try {
    co_await services_.record_writes.run([&] { services_.records.add_precedents(record_.id, hashes); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they still hold until a restart.
  }
}

Task<> Sandbox::survey_disk(async::Duration patience) {
  if (!instance() || (record_.spec.disk_limit_mb && !record_.spec.is_vm())) co_return;
  if (!survey_is_over_ || survey_is_over_->is_set()) {
    survey_is_over_ = std::make_shared<async::Event>();
    services_.loop.spawn(survey(services_, instance_, survey_is_over_));
  }
  const std::shared_ptr<async::Event> is_over = survey_is_over_;
  co_await is_over->wait(patience);
}

Task<bool> Sandbox::has_written_little() {
  const auto held = instance();
  if (!held) co_return false;
  co_await survey_disk(kSurveyPatience);
  bool is_little = false;
  try {
    co_await services_.inquiries.run([&] { is_little = held->has_written_little(); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has just ended.
  }
  co_return is_little;
}

void Sandbox::detach() {
  is_detached_ = true;
  is_let_go_.set();
  if (exit_) exit_->wake(async::Ready::to_read);
}

Task<bool> Sandbox::wait_until_running(async::Duration patience) {
  const bool in_time = co_await settled_.wait(patience);
  if (start_error_ && in_time) throw Error(*start_error_);
  if (record_.end && in_time) throw error_of_ended(record_);
  co_return in_time;
}

Task<> Sandbox::wait_until_gone() { co_await gone_.wait(); }

SandboxInfo Sandbox::info() const {
  if (gone_.is_set()) return info_of_ended(record_, services_.records.node_id());
  SandboxInfo info{.record = record_,
                   .state = state_ == State::running && is_paused() ? State::paused : state_,
                   .reclaimed_bytes = pausing_.reclaimed_bytes(),
                   .node = services_.records.node_id()};
  if (const auto time = since_pause())
    info.seconds_since_pause = std::chrono::duration<double>(*time).count();
  return info;
}

}  // namespace dsec::node
