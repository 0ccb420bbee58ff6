#pragma once

#include "async/watch.h"
#include "node/call.h"

namespace dsec::node {

// A connection to an agent whose reply brings a descriptor, which the reads of an AgentCall would drop.
class DescriptorCall {
 public:
  explicit DescriptorCall(Call& call)  // It must be prepared.
      : call_(call),
        agent_(call.sandbox().instance()->connect()),
        watch_(call.services().loop, agent_.get()) {}

  struct Reply {
    Fd descriptor;
    std::optional<Error> failure;
  };

  // Sends one small frame, and waits for one. Throws why, if the agent hangs up.
  async::Task<Reply> ask(wire::Type type, std::string payload = {});

 private:
  Call& call_;
  Fd agent_;
  async::Watch watch_;
};

}  // namespace dsec::node
