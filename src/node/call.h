#pragma once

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

  Services& services() { return services_; }
  Sandbox& sandbox() { return *sandbox_; }
  AgentCall& agent() { return *agent_; }

  async::Task<> begin(const Attempt& attempt, std::string_view request);

  // The next reply, which is of one of the types given. Failures are thrown.
  async::Task<FrameView> receive(std::span<const wire::Type> expected);

  // Throws `error`, as the fault of whoever caused it.
  async::Task<> fail(const Error& error);

  // Runs `sending`, which reads `input`, beside `receiving`. The call is over when `receiving` is; an
  // error of `sending` cancels it.
  async::Task<> exchange(async::Input& input, async::Task<> sending, async::Task<> receiving);

 private:
  async::Task<> run_sender(async::Task<> sending);
  async::Task<Error> explain_silence();

  Services& services_;
  std::shared_ptr<Sandbox> sandbox_;
  Sandbox::Activity activity_;
  std::optional<AgentCall> agent_;
  async::Cancellation& cancellation_;
  async::Cancellation::Hook hook_;
  Attempt attempt_;
  std::optional<Error> sender_error_;
  async::Event sender_is_over_;
};

}  // namespace dsec::node
