#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "async/stream.h"
#include "base/units.h"

// What a model call is made of, on its way from dsec-gateway to the node, and from there to a trainer. Either
// may be of another release, so kinds and the fields of JSON are only ever added.
//
// The gateway makes a connection for each call, and sends `request` and `data`. The node answers `head`, any
// `data` and `end`; if it hangs up first, the gateway asks again. For a worker's connection the gateway sends
// `worker` alone, and HTTP follows. docs/rollouts.md has the trainer's side.
namespace dsec::net {

inline constexpr const char* kRolloutSocket = "rollouts.sock";  // In the data directory.
inline constexpr uint64_t kMostRequestBytes = 32 * kMiB;
inline constexpr uint64_t kMostReplyBytes = 64 * kMiB;

// No agent times out on a call that has taken less than this.
inline constexpr double kLeastHeldSeconds = 0.25;

// The reasons of two refusals, which the node looks for when it decides whether an agent was to blame.
inline constexpr const char* kCallGivenUp = "it gave a model call up that had been kept waiting";
inline constexpr const char* kStreamBroken = "a model's stream was cut, and the second began otherwise";

struct RelayMessage {
  enum class Kind : uint8_t {
    request = 1,
    head = 2,
    data = 3,
    end = 4,
    withdrawal = 5,
    heartbeat = 6,
    farewell = 7,
    worker = 8,
  };

  Kind kind{};
  uint32_t number = 0;  // Of the call, where one connection carries many.
  std::string bytes;
};

// Null at the stream's end. It reads nothing beyond the message.
async::Task<std::optional<RelayMessage>> receive_message(async::Stream& stream);

// Messages that go out together. It points to their bytes.
class Batch {
 public:
  void add(RelayMessage::Kind kind, uint32_t number, std::string_view bytes);
  async::Task<bool> send(async::Stream& stream,
                         async::Duration patience = async::kForever);  // False when the peer has gone.

 private:
  std::vector<std::pair<std::array<char, 9>, std::string_view>> messages_;
};

async::Task<bool> send_message(async::Stream& stream, const RelayMessage& message);

Fd connect_to_node(int data_dir);  // Empty while it is away.

}  // namespace dsec::net
