#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.h"

// How a node and an agent talk. Each call is one connection: a request, then the frames that
// messages.h lists for it. Closing the connection ends the call, but no process that has an id.
//
// Agents outlive the node that started them, so these numbers never change their meaning.
namespace dsec::wire {

inline constexpr uint8_t kVersion = 1;

enum class Type : uint8_t {
  ping = 1,
  run = 2,
  prepare = 3,
  read_file = 4,
  write_file = 5,
  read_tree = 6,
  write_tree = 7,
  stat = 8,
  list_dir = 9,
  read_output = 10,
  write_input = 11,
  control = 12,
  list_processes = 13,
  connect = 14,
  stop_clock = 15,
  start_clock = 16,
  keep_network = 17,
  set_skew = 18,
  note_predecessor = 19,
  change_file = 20,
  watch_dir = 21,

  // These never reach an agent. See trunk/messages.h and vm/plan.h.
  read_changes = 32,
  read_traces = 33,
  read_console = 34,
  follow_link = 35,
  sleep = 36,
  capture = 37,
  cut_calls = 38,
  renew_report = 39,
  read_disk = 40,
  write_layer = 41,
  screenshot = 42,
  input = 43,
  await_boot = 44,
  claim = 45,
  capture_for_image = 46,

  data = 64,
  error_output = 65,
  entry = 66,
  done = 67,
  exit = 68,
  failure = 69,
  process = 70,
  offsets = 71,
  hole = 72,
};

inline constexpr size_t kMaxRequestBytes = 16 * kMiB;
inline constexpr size_t kMaxPayloadBytes = 256 * kKiB;  // Of every frame after the request.

struct Header {
  Type type;
  uint32_t length;
};

// The version, the type, two zeros, and the payload's length in little-endian order.
using HeaderBytes = std::array<char, 8>;

HeaderBytes encode_header(Type type, size_t length);
Header decode_header(const HeaderBytes& bytes, size_t max_length);  // Throws past that length.

struct Frame {
  Type type;
  std::string payload;
};

std::string frame_bytes(Type type, std::string_view payload = {});

// For blocking descriptors. receive() gives null when the peer has gone, even within a frame.
void send(int fd, Type type, std::string_view payload = {});
std::optional<Frame> receive(int fd);

}  // namespace dsec::wire
