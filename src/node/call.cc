#include "node/call.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/process.h"
#include "base/text.h"
#include "node/original_view.h"

namespace dsec::node {

using async::Task;

namespace {

constexpr std::array kDone{wire::Type::done};
constexpr std::chrono::seconds kRecent(60);  // The disk's state now says nothing of an end long past.

bool is_in_memory(const Attempt& attempt) { return attempt.path.starts_with("/dev/"); }

bool names_protected_path(const SandboxSpec& spec, const Attempt& attempt) {
  const std::string written = as_directory(attempt.path);
  return std::ranges::any_of(spec.protected_paths, [&](const std::string& path) {
    const std::string guarded = as_directory(path);
    return written.starts_with(guarded) ||
           (attempt.type == wire::Type::write_tree && guarded.starts_with(written));
  });
}

// The agent can't tell a protected path from a disk that has turned read-only.
void check_protection(const Sandbox& sandbox, const Attempt& attempt, const Error& error) {
  const SandboxSpec& spec = sandbox.record().spec;
  if (error.code() != Code::internal || error.os_error() != EROFS || spec.protected_paths.empty()) return;
  if (const auto instance = sandbox.instance(); !instance || instance->has_read_only_disk()) return;
  const bool was_led_there = sandbox.commands > 0 && !names_protected_path(spec, attempt);
  throw Error(Code::file_error, "a write to " + quote(attempt.path) + " leads into protected_paths", EROFS)
      .blamed_on(was_led_there ? Fault::sandbox : Fault::request);
}

// All that a guest's agent works with is the guest's own, and root there can break any of it.
void check_guest(const Sandbox& sandbox, const Attempt& attempt, const Error& error) {
  const SandboxSpec& spec = sandbox.record().spec;
  const bool has_had_command = sandbox.commands > (attempt.type == wire::Type::run ? 1 : 0);
  if (!spec.is_vm() || attempt.type == wire::Type::input || !spec.protected_paths.empty() || !has_had_command)
    return;
  if (error.fault() != Fault::platform || error.code() == Code::unavailable ||
      error.code() == Code::output_lost)
    return;
  throw Error(Code::sandbox_interfered, error.what(), error.os_error()).within("its guest no longer works");
}

}  // namespace

Call::Call(Services& services, std::shared_ptr<Sandbox> sandbox, async::Cancellation& cancellation)
    : services_(services),
      sandbox_(std::move(sandbox)),
      activity_(*sandbox_),
      cancellation_(cancellation),
      hook_(cancellation, [this] {
        if (agent_) agent_->cancel();
        if (on_cancel_) on_cancel_();
      }) {}

Call::~Call() {
  agent_.reset();  // First, so that the agent knows the caller to be away.
  const auto instance = sandbox_->instance();
  if (!farewell_ || !instance || instance->last_words() || services_.stopping.stop_requested()) return;
  try {
    wire::send(instance->connect().get(), wire::Type::control, wire::encode(*farewell_));
  } catch (const std::exception& error) {
    spdlog::warn("{}: process {} was not told that its caller left: {}", sandbox_->record().id,
                 farewell_->process, error.what());
  }
}

void Call::on_cancel(std::function<void()> action) {
  on_cancel_ = std::move(action);
  if (on_cancel_ && cancellation_.is_requested()) on_cancel_();
}

void Call::throw_if_ended() const {
  if (sandbox_->record().end) throw error_of_ended(sandbox_->record());
  if (wait_readable(sandbox_->instance()->exit_fd(), {})) throw sandbox_->note_death();
}

Task<Setting> Call::setting() {
  co_await sandbox_->wait_until_running(async::kForever);
  const Record& record = sandbox_->record();
  Setting setting = record.setting();
  if (net::grants_index(record.network.grants)) point_at_index(setting, record.spec);
  if (!record.rollout.empty()) point_at_relay(setting, record.spec);
  if (sandbox_->gpu) {
    for (const auto& [name, value] : sandbox_->gpu->env) setting.env[name] = value;
    gpu::add_library_path(setting.env);
  }
  co_return setting;
}

Task<> Call::prepare(const Attempt& attempt) {
  attempt_ = attempt;
  if (attempt.ends_pause) {
    co_await sandbox_->resume();
  } else {
    co_await sandbox_->wait_until_running(async::kForever);
  }
  running_since_ = async::Clock::now();
  if (sandbox_->end_if_storage_is_lost()) throw error_of_ended(sandbox_->record());
  const bool is_new_enough = co_await sandbox_->has_level(attempt.level);
  if (!is_new_enough) {
    const std::string what = "sandbox " + sandbox_->record().id + " was started by an older dsec, ";
    if (attempt.resumes_command) throw Error(Code::output_lost, what + "whose commands end with the node");
    throw Error(Code::unsupported, what + "which lacks this call");
  }
  if (cancellation_.is_requested()) throw async::client_hung_up();
}

Task<> Call::begin(const Attempt& attempt, std::string_view request) {
  co_await prepare(attempt);
  agent_.emplace(services_.loop, *sandbox_->instance());
  if (attempt.has_worker()) sandbox_->has_had_file_calls = true;
  if (attempt.type == wire::Type::run || attempt.type == wire::Type::input) {
    ++sandbox_->commands;
    sandbox_->layers.note_command(began_);
  }
  co_await agent_->send(attempt.type, request);
}

Task<FrameView> Call::receive(std::span<const wire::Type> expected) {
  using enum wire::Type;
  const auto received = co_await agent_->receive();
  if (!received) co_await fail_for_silence();
  const FrameView frame = received.value();
  if (frame.type == failure) {
    farewell_.reset();
    const Error error = wire::decode_failure(frame.payload);
    co_await fail(error);
  }
  if (std::ranges::count(expected, frame.type) == 0)
    throw Error(Code::internal, "the agent's reply is out of place");
  if (frame.type == done || frame.type == exit || frame.type == process) {
    farewell_.reset();
    co_await note_success();
  }
  co_return frame;
}

void Call::check_disk() const {
  const bool has_limit = sandbox_->record().spec.disk_limit_mb.has_value();
  if (has_limit && sandbox_->end_if_storage_is_lost()) throw error_of_ended(sandbox_->record());
}

Task<> Call::note_success() {
  check_disk();
  if (attempt_.has_worker()) sandbox_->layers.check_since(began_);
  const std::vector<int64_t> learnt = sandbox_->precedents.note_success(attempt_);
  if (!learnt.empty()) co_await sandbox_->store_precedents(learnt);
}

// No command has filled it, or this upload alone would have.
bool Call::never_had_room(const Error& error) const {
  if (error.code() != Code::file_error || error.os_error() != ENOSPC) return false;
  const backend::Limits limits = sandbox_->record().spec.limits();
  const uint64_t room = is_in_memory(attempt_) ? limits.shm_bytes() : limits.disk_bytes.value_or(UINT64_MAX);
  const uint64_t weight = std::max(agent_ ? agent_->bytes_sent() : 0, tree_weight.load());
  return sandbox_->commands == 0 || weight > room / 10 * 9;
}

Task<> Call::await_done() { co_await receive(kDone); }

void Call::check_exit(const wire::Exit& exit) const {
  sandbox_->layers.check(exit);
  sandbox_->link.check(exit);
}

Task<> Call::check_room(const wire::Exit& exit) {
  const auto instance = sandbox_->instance();
  if (exit.exit_code == 0 || exit.exit_code == 128 + SIGKILL || !instance) co_return;
  const std::chrono::steady_clock::time_point ended(std::chrono::microseconds(exit.ended_us));
  if (ended < std::chrono::steady_clock::now() - kRecent || !instance->is_near_full_disk()) co_return;
  const bool is_innocent = co_await sandbox_->has_written_little();
  if (!is_innocent) co_return;
  throw Error(Code::disk_full,
              fmt::format("the command ended with code {} while the node's disk was full", exit.exit_code));
}

void Call::check_pauses(const Error& error) const {
  const auto since_pause = sandbox_->since_pause();
  if (error.code() != Code::response_timed_out || !since_pause ||
      *since_pause > async::Clock::now() - running_since_)
    return;
  throw error.blamed_on(Fault::request).within("the sandbox was paused meanwhile");
}

void Call::check_layers(const Error& error) const {
  // A call that only asks after a process may be told of a start long past.
  const bool is_of_this_call =
      attempt_.has_worker() || (attempt_.type == wire::Type::run && !attempt_.resumes);
  sandbox_->layers.check(error, is_of_this_call ? began_ : async::Clock::time_point());
}

Task<> Call::run_sender(Task<> sending) {
  try {
    co_await std::move(sending);
  } catch (const std::exception&) {
    sender_error_ = current_error();
    agent_->cancel();
  }
  sender_is_over_.set();
}

Task<> Call::exchange(async::Input& input, Task<> sending, Task<> receiving) {
  services_.loop.spawn(run_sender(std::move(sending)));
  std::exception_ptr error;
  try {
    co_await std::move(receiving);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  agent_->cancel();
  input.abandon();
  co_await sender_is_over_.wait();
  if (error) std::rethrow_exception(error);
}

Task<> Call::fail_for_silence() {
  if (cancellation_.is_requested()) throw async::client_hung_up();
  if (sender_error_) throw Error(*sender_error_);
  std::optional<wire::Status> status;
  const bool is_vm = sandbox_->record().spec.is_vm();
  // Its calls are cut while it waits for the store, and then it would not answer.
  if (is_vm && !sandbox_->record().end) sandbox_->layers.check_since(began_ - backend::kCutCallsHindsight);
  if ((attempt_.has_worker() || is_vm) && !sandbox_->record().end)
    status = co_await ping(services_.loop, *sandbox_->instance());
  if (is_vm && !status) co_await async::sleep_for(backend::kKeepersLastBreath);
  if (sandbox_->record().end) throw error_of_ended(sandbox_->record());
  if (!status && !is_vm) throw sandbox_->note_death();
  if (!status) sandbox_->instance()->connect();
  const Error error(Code::sandbox_interfered,
                    sandbox_->record().spec.computer
                        ? "the guest has shut down, rebooted, or killed its agent"
                        : "the process that served the call was killed, by a command");
  check_layers(error);
  throw Error(error);
}

Task<> Call::fail(const Error& error) {
  check_disk();
  check_layers(error);
  if (never_had_room(error)) {
    throw error.blamed_on(Fault::request)
        .within(is_in_memory(attempt_) ? "memory_limit_mb is too small" : "disk_limit_mb is too small");
  }
  check_protection(*sandbox_, attempt_, error);
  check_guest(*sandbox_, attempt_, error);
  if (error.code() == Code::process_not_found && sandbox_->has_moved_in() &&
      sandbox_->record().spec.backend == "container")
    throw error.within("a container's processes end when it moves to another node")
        .blamed_on(Fault::platform);
  const std::optional<Fault> certain = certain_fault(attempt_, error);
  if (certain == Fault::platform && error.fault() != Fault::platform)
    throw Error(Code::internal, error.what(), error.os_error());
  if (certain) throw error.blamed_on(*certain);

  if (attempt_.type != wire::Type::run && !attempt_.has_worker())
    throw Error(error);  // Of a start long past.

  if (attempt_.type == wire::Type::run) --sandbox_->commands;  // This one never ran.
  bool is_its_doing = sandbox_->precedents.explain(attempt_, error);
  if (const auto instance = sandbox_->instance(); instance && sandbox_->commands > 0 && !is_its_doing) {
    const Setting original = sandbox_->record().setting();
    std::exception_ptr failure;
    try {
      co_await services_.inquiries.run([&] {
        const Fd root = instance->original_root();
        // With the images gone from the store, a shell is the one thing to take for granted.
        is_its_doing =
            root ? would_have_worked(attempt_, error, original, root.get(), instance->computer() != nullptr)
                 : attempt_.is_shell && error.code() != Code::bad_workdir &&
                       error.code() != Code::unknown_user;
      });
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    check_layers(error);  // The inquiry reads them too.
    if (failure) std::rethrow_exception(failure);
  }
  throw error.blamed_on(is_its_doing ? Fault::sandbox : Fault::request);
}

}  // namespace dsec::node
