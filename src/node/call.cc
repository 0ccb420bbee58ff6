#include "node/call.h"

#include <algorithm>

namespace dsec::node {

using async::Task;

Call::Call(Services& services, std::shared_ptr<Sandbox> sandbox, async::Cancellation& cancellation)
    : services_(services),
      sandbox_(std::move(sandbox)),
      activity_(*sandbox_),
      cancellation_(cancellation),
      hook_(cancellation, [this] {
        if (agent_) agent_->cancel();
      }) {}

Task<> Call::begin(const Attempt& attempt, std::string_view request) {
  attempt_ = attempt;
  co_await sandbox_->wait_until_running(async::kForever);
  if (cancellation_.is_requested()) throw async::client_hung_up();
  agent_.emplace(services_.loop, *sandbox_->instance());
  if (attempt.type == wire::Type::run) ++sandbox_->commands;
  co_await agent_->send(attempt.type, request);
}

Task<FrameView> Call::receive(std::span<const wire::Type> expected) {
  const auto frame = co_await agent_->receive();
  if (!frame) {
    const Error error = co_await explain_silence();
    throw Error(error);
  }
  if (frame->type == wire::Type::failure) {
    const Error failure = wire::decode_failure(frame->payload);
    co_await fail(failure);
  }
  if (std::ranges::count(expected, frame->type) == 0)
    throw Error(Code::internal, "the agent's reply is out of place");
  if (frame->type == wire::Type::done || frame->type == wire::Type::exit)
    sandbox_->precedents.note_success(attempt_);
  co_return *frame;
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

Task<Error> Call::explain_silence() {
  if (cancellation_.is_requested()) co_return async::client_hung_up();
  if (sender_error_) co_return *sender_error_;
  bool agent_lives = false;
  if (attempt_.type != wire::Type::run && !sandbox_->record().end) {
    AgentCall ping(services_.loop, *sandbox_->instance());
    co_await ping.send(wire::Type::ping);
    const auto reply = co_await ping.receive();
    agent_lives = reply.has_value();
  }
  if (sandbox_->record().end) co_return error_of_ended(sandbox_->record());
  if (!agent_lives)
    co_return Error(Code::sandbox_lost, "the agent of sandbox " + sandbox_->record().id + " died");
  co_return Error(Code::sandbox_interfered, "the process that served the file call was killed, by a command");
}

Task<> Call::fail(const Error& error) {
  const std::optional<Fault> certain = certain_fault(attempt_, error);
  if (certain == Fault::platform && error.fault() != Fault::platform)
    throw Error(Code::internal, error.what(), error.os_error());
  if (certain) throw error.blamed_on(*certain);

  if (attempt_.type == wire::Type::run) --sandbox_->commands;  // This one never ran.
  bool is_its_doing = sandbox_->precedents.explain(attempt_, error);
  if (const auto instance = sandbox_->instance(); instance && sandbox_->commands > 0 && !is_its_doing) {
    const SandboxSpec& spec = sandbox_->record().spec;
    co_await services_.lookups.run([&] {
      const Fd root = instance->original_root();
      // With the images gone from the store, a shell is the one thing to take for granted.
      is_its_doing =
          root ? would_have_worked(attempt_, error, spec, root.get())
               : attempt_.is_shell && error.code() != Code::bad_workdir && error.code() != Code::unknown_user;
    });
  }
  throw error.blamed_on(is_its_doing ? Fault::sandbox : Fault::request);
}

}  // namespace dsec::node
