#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "async/io.h"
#include "async/stream.h"
#include "backend/backend.h"
#include "wire/messages.h"

namespace dsec::node {

struct FrameView {
  wire::Type type;
  std::string_view payload;
};

// The connection of one call to an agent. One task may send while another receives.
class AgentCall {
 public:
  AgentCall(async::Loop& loop, const backend::Instance& instance, async::Duration patience = async::kForever)
      : stream_(loop, instance.connect()), patience_(patience) {}

  // False when the agent has hung up. What it said before that can still be received.
  async::Task<bool> send(wire::Type type, std::string_view payload = {});
  async::Task<bool> send_encoded(std::string_view frames);

  // Data frames and then `done`, or as many as the agent takes.
  async::Task<> send_all(async::Input& input);

  // Valid until the next one. Null when the agent has hung up.
  async::Task<std::optional<FrameView>> receive();

  uint64_t bytes_sent() const { return bytes_sent_; }
  void cancel() { stream_.shut_down(); }

 private:
  async::Task<bool> fill(size_t bytes);

  async::Stream stream_;
  async::Duration patience_;  // With each wait for a reply.
  uint64_t bytes_sent_ = 0;
  std::string buffer_;
  size_t begin_ = 0;  // What lies between these two is received and not yet taken.
  size_t end_ = 0;
};

// Needs level 1.
async::Task<bool> has_process(async::Loop& loop, const backend::Instance& instance, const std::string& id);

// Null if the agent has died.
async::Task<std::optional<wire::Status>> ping(async::Loop& loop, const backend::Instance& instance,
                                              async::Duration patience = async::kForever);

// Those of commands, kept shells and spawned processes, as the sandbox knows them.
async::Task<std::set<int>> pids_started_by_calls(async::Loop& loop, const backend::Instance& instance);

}  // namespace dsec::node
