#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "async/cancellation.h"
#include "async/event.h"
#include "async/io.h"
#include "node/agent_call.h"
#include "node/blame.h"
#include "node/sandbox.h"

namespace dsec::node {

// A caller's call to a running sandbox. It keeps the sandbox from idling, ends when the caller hangs
// up, and gives each failure its cause and its fault.
class Call {
 public:
  Call(Services& services, std::shared_ptr<Sandbox> sandbox, async::Cancellation& cancellation);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Services& services() { return services_; }
  Sandbox& sandbox() { return *sandbox_; }
  AgentCall& agent() { return *agent_; }

  // Waits until the sandbox runs: only then is it known which image it has.
  async::Task<Setting> setting();

  // Waits until the sandbox runs, resumes it if need be, and refuses one whose agent is too old. begin() then
  // sends the request.
  async::Task<> prepare(const Attempt& attempt);
  async::Task<> begin(const Attempt& attempt, std::string_view request);

  // What to tell the agent if the caller leaves before the last reply. A node that stops says nothing,
  // since its callers will come back to the next one.
  void if_caller_leaves(wire::Control farewell) { farewell_ = std::move(farewell); }

  void quieten() { activity_.quieten(); }

  // For work that waits on something other than the agent. Clear it before what it uses is gone.
  void on_cancel(std::function<void()> action);
  void throw_if_ended() const;

  // The next reply, which is of one of the types given. Failures are thrown.
  async::Task<FrameView> receive(std::span<const wire::Type> expected);
  async::Task<> await_done();
  async::Task<> note_success();  // For a last reply that came another way.

  // These throw the platform's error if a failed or stalled read of the sandbox's layers may lie behind it.
  void check_exit(const wire::Exit& exit) const;  // That, and its network.
  void check_layers(const Error& error) const;

  // Throws Code::disk_full if the command failed while others had filled the disk that it shares.
  async::Task<> check_room(const wire::Exit& exit);

  // Throws a timeout of the node's own as the request's fault, if the sandbox was paused during the call.
  void check_pauses(const Error& error) const;

  // Throws `error`, as the fault of whoever caused it.
  async::Task<> fail(const Error& error);

  // Throws why the agent hung up before its last reply.
  async::Task<> fail_for_silence();

  // Runs `sending`, which reads `input`, beside `receiving`. The call is over when `receiving` is; an
  // error of `sending` cancels it.
  async::Task<> exchange(async::Input& input, async::Task<> sending, async::Task<> receiving);

  std::atomic<uint64_t> tree_weight = 0;  // What the upload so far would take of a disk.

 private:
  async::Task<> run_sender(async::Task<> sending);
  void check_disk() const;
  bool never_had_room(const Error& error) const;

  Services& services_;
  std::shared_ptr<Sandbox> sandbox_;
  Sandbox::Activity activity_;
  std::optional<AgentCall> agent_;
  std::function<void()> on_cancel_;
  std::optional<wire::Control> farewell_;
  async::Cancellation& cancellation_;
  async::Cancellation::Hook hook_;
  Attempt attempt_;
  async::Clock::time_point began_ = async::Clock::now();
  async::Clock::time_point running_since_;
  std::optional<Error> sender_error_;
  async::Event sender_is_over_;
};

}  // namespace dsec::node
