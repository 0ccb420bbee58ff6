#include "node/call.h"

namespace dsec::node {

namespace {

using async::Task;

Error client_hung_up() { return {Code::unavailable, "the client hung up"}; }

}  // namespace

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
  if (cancellation_.is_requested()) throw client_hung_up();
  agent_.emplace(services_.loop, *sandbox_->instance());
  if (attempt.type == wire::Type::run) ++sandbox_->commands;
  co_await agent_->send(attempt.type, request);
}

Task<FrameView> Call::receive() {
  const auto frame = co_await agent_->receive();
  if (frame && frame->type != wire::Type::failure) co_return *frame;
  Task<Error> explanation = frame ? assign_fault(frame->payload) : explain_silence();
  const Error error = co_await std::move(explanation);
  throw Error(error);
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
  if (cancellation_.is_requested()) co_return client_hung_up();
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
  co_return Error(Code::sandbox_interfered,
                  "the process that served the file call was killed, by a command or by the memory limit");
}

Task<Error> Call::assign_fault(std::string_view failure) {
  const Error error = wire::decode_failure(failure);
  if (error.code() == Code::file_error && (error.os_error() == ENOSPC || error.os_error() == EDQUOT)) {
    if (!services_.backend.disk_is_full()) co_return error.blamed_on(Fault::sandbox);  // It is /dev/shm.
    co_return Error(Code::disk_full, std::string(error.what()) + " on the node", error.os_error());
  }
  if (error.os_error() == EIO) co_return Error(Code::internal, error.what(), EIO);
  if (!may_be_sandboxes_doing(error)) co_return error;

  if (attempt_.type == wire::Type::run) --sandbox_->commands;  // This one never ran.
  if (sandbox_->commands == 0) co_return error;
  // Creation saw to these two.
  const SandboxSpec& spec = sandbox_->record().spec;
  bool is_its_doing = (error.code() == Code::bad_workdir && attempt_.path == spec.workdir) ||
                      (error.code() == Code::unknown_user && attempt_.user == spec.init_user);
  if (const auto instance = sandbox_->instance(); instance && !is_its_doing) {
    co_await services_.lookups.run([&] {
      const Fd root = instance->original_root();
      // With the images gone from the store, a shell is the one thing to take for granted.
      is_its_doing = root ? would_have_worked(attempt_, error, root.get())
                          : attempt_.is_shell && error.code() == Code::command_not_found;
    });
  }
  co_return error.blamed_on(is_its_doing ? Fault::sandbox : Fault::request);
}

}  // namespace dsec::node
