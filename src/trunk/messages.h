#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/observation.h"
#include "wire/codec.h"

// What a VM's keeper and the guest's init say to each other. A fork brings an older init to a newer keeper,
// so these numbers keep their meaning, and messages only gain fields.
//
//   keeper                guest
//   boot      Boot        ready
//   hush      Hush        hushed, with the same payload. Neither then says more until
//   wake      Wake
//   start     Start       started, with a failure if it could not
//   address   Address
//                         report, with a Report, when that has changed
//                         ending, once the agent has ended; with kShutDown if that was asked for
//
// In a full VM a service has the init's part. It comes and goes with each boot, and what was on the line
// before is passed over:
//
//                         hello, with a name of kHelloBytes, each second until
//   welcome   that name
//
// The guest's init answers these calls of wire/messages.h itself, and freezes the commands between stop_clock
// and start_clock:
//
//   renew_report                                 nothing, once the report is on its way
//   read_traces                                  done, with Traces
//   read_changes    data, after each offsets     a tree, done. Among it: offsets with a Question, and
//                                                hole with an Answer, for so many zeros
//
// In a full VM, in place of the last:
//
//   read_disk       Survey, and as read_changes  as read_changes
//   write_layer     Unpack, a tree, done         done
namespace dsec::trunk {

enum class Signal : uint8_t {
  // Of one stream.
  open = 1,  // With the type of its first frame.
  data = 2,
  credit = 3,  // For so many more bytes.
  swap = 4,    // The agent has connected to a port, and from here on the stream is that connection.
  finish = 5,  // No more data comes, as after shutdown().
  close = 6,
  reset = 7,

  boot = 32,
  ready = 33,
  hush = 34,
  hushed = 35,
  wake = 36,
  start = 37,
  started = 38,
  address = 39,
  report = 40,
  ending = 41,
  hello = 42,
  welcome = 43,
};

inline constexpr size_t kHelloBytes = 16;
inline constexpr const char* kPortName = "dsec.agent";

// A part of the one device that holds all of a guest's volumes.
struct Extent {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  auto fields() { return std::tie(offset, bytes); }
};

struct Boot {
  bool has_dax = true;
  Extent modules;
  uint64_t reclaim_after_us = 0;  // 0 for never.

  auto fields() { return std::tie(has_dax, modules, reclaim_after_us); }
};

struct Address {
  uint32_t own = 0;  // 0 for no link.
  uint32_t gateway = 0;

  auto fields() { return std::tie(own, gateway); }
};

struct Wake {
  int64_t monotonic_ns = 0;
  int64_t realtime_ns = 0;
  std::string seed;
  bool is_new_sandbox = false;  // Then the calls that it remembers were another's.
  Address address;

  auto fields() { return std::tie(monotonic_ns, realtime_ns, seed, is_new_sandbox, address); }
};

struct Start {
  std::vector<Extent> volumes;  // Lowest first.
  uint64_t shm_bytes = 0;
  uint64_t processes = 0;
  bool is_confined = false;         // Root has only a container's rights.
  std::vector<std::string> pinned;  // These two as in backend::Protection.
  std::vector<std::string> read_only;

  auto fields() { return std::tie(volumes, shm_bytes, processes, is_confined, pinned, read_only); }
};

struct Report {
  uint64_t processes = 0;
  uint64_t disk_bytes = 0;
  bool are_commands_resting = false;  // A whole system never is, so its CPU time doesn't tell.

  auto fields() { return std::tie(processes, disk_bytes, are_commands_resting); }
  bool operator==(const Report&) const = default;
};

struct Traces {
  uint64_t memory_kills = 0;
  bool has_reached_process_limit = false;
  bool has_full_disk = false;
  std::vector<LiveProcess> processes;
  uint64_t unlisted_processes = 0;

  auto fields() {
    return std::tie(memory_kills, has_reached_process_limit, has_full_disk, processes, unlisted_processes);
  }
};
inline constexpr size_t kMostTracedProcesses = 128;

// For tree::Sink's wants() with an entry, or else its most_names_in().
struct Question {
  std::string entry;
  std::string directory;

  auto fields() { return std::tie(entry, directory); }
};

// A name that the images have. In an outline, which is a disk's tree without its contents, the time of what
// is no directory is that of its inode's last change, and no size is above kLargestInOutline.
struct Known {
  std::string name;
  bool is_directory = false;
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;
  uint64_t size = 0;

  auto fields() { return std::tie(name, is_directory, seconds, nanoseconds, size); }
};
inline constexpr uint64_t kLargestInOutline = uint64_t{16} << 20;

// The host looks users up in these.
inline bool has_contents_in_outline(std::string_view path) {
  return path == "etc/passwd" || path == "etc/group";
}

struct Answer {
  uint64_t number = 0;
  std::vector<Known> known;  // For read_disk, of a directory.
  bool has_more = false;     // Of those, in the next frame.

  auto fields() { return std::tie(number, known, has_more); }
};

struct Credit {
  uint64_t bytes = 0;

  auto fields() { return std::tie(bytes); }
};

struct Survey {
  bool is_outline = false;

  auto fields() { return std::tie(is_outline); }
};

struct Unpack {
  bool is_unfitted = false;  // With no outline, it knows nothing of the system's links and directories.
  bool has_sandboxes_work = false;

  auto fields() { return std::tie(is_unfitted, has_sandboxes_work); }
};

inline constexpr const char* kShutDown = "it was shut down from inside";

// In the guest's first file system, and in the layer of mount points.
inline constexpr const char* kAgentPath = "agent";
inline constexpr const char* kModulesPath = "lib/modules";
inline constexpr const char* kDockerPath = "var/lib/docker";

}  // namespace dsec::trunk
