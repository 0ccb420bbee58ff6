#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "tree/entry.h"
#include "wire/codec.h"
#include "wire/frame.h"

// The calls. A `failure` frame can take the place of any reply, and ends the call.
//
//   request                       then the node sends   the agent replies
//   ping                                                done, with a Status
//   run             Run           data..., done         data and error_output..., exit
//   prepare         FileRequest                         done
//   read_file       FileRequest                         data..., done
//   write_file      FileRequest   data..., done         done
//   read_tree       FileRequest                         a tree, done
//   write_tree      FileRequest   a tree, done          done
//   stat            FileRequest                         entry, done
//   list_dir        FileRequest                         entry..., done
//
// From level 1:
//
//   run, of another kind                                process, once its program runs
//   read_output     ReadOutput                          offsets, data and error_output..., exit or done
//   write_input     WriteInput    data..., done         done
//   control         Control                             process
//   list_processes                                      process..., done
//   connect         Connect                             done, with a connected socket
//
// From level 2, around a pause. While the clock stands, no timeout runs out and no new command starts:
//
//   stop_clock                                          done
//   start_clock                                         done
//
// From level 3, read_file and write_file with `lends`. The node answers `failure` if the file was not copied:
//
//   either          FileRequest                         done, with the open file
//                                 done                  done
//
// Also from level 3. From then on the commands' network namespace stays, and the node may link it:
//
//   keep_network                                        done, with a KeptNetwork
//
// An agent that lacks one of the next two says so:
//
//   change_file     FileRequest                         done
//   watch_dir       WatchRequest                        see watching.h
//
// In a guest, from its init, after each restore:
//
//   set_skew        Skew
//
// In a full VM that has had another agent, whose processes have gone with it:
//
//   note_predecessor
//
// A tree is entry frames, each file's followed by its data. `prepare` checks that the user exists,
// and makes the path a directory.
namespace dsec::wire {

inline constexpr uint64_t kUnlimited = UINT64_MAX;
inline constexpr int kScriptFd = 9;  // The highest that every sh can redirect.
inline constexpr size_t kMaxListedEntries = 100'000;

// An agent ignores the fields of a higher level than its own, so ask before relying on one.
inline constexpr uint32_t kLevel = 4;

struct Status {
  uint32_t level = 0;
  bool is_awaited = false;                 // A reader that was cut off may still come back.
  uint64_t since_spawned_us = kUnlimited;  // From level 3: since a spawned process last ran.

  auto fields() { return std::tie(level, is_awaited, since_spawned_us); }
};

enum class ProcessKind : uint8_t { command = 0, spawned = 1, shell = 2 };

struct Offsets {
  uint64_t output = 0;
  uint64_t error_output = 0;

  auto fields() { return std::tie(output, error_output); }
  bool operator==(const Offsets&) const = default;
};

struct Run {
  std::vector<std::string> programs;  // Paths to try in turn.
  std::vector<std::string> argv;      // An empty first word stands for the program's own name.
  std::vector<std::string> env;       // HOME is added unless it is there.
  std::string script;                 // If any, the command can read it from kScriptFd.
  std::string cwd;
  std::string user;
  bool has_stdin = false;  // Without it the node sends nothing more, and stdin is /dev/null.
  uint64_t timeout_us = kUnlimited;
  uint64_t max_output = kUnlimited;

  // From level 1.
  std::string id;  // Without one, the command is killed when its call ends.
  ProcessKind kind = ProcessKind::command;
  std::string title;  // For listings.
  std::string shell;  // If any, `script` runs in that kept shell.
  uint16_t rows = 0;  // Of its terminal, if it has one.
  uint16_t columns = 0;
  uint64_t patience_us = 0;  // With a caller that is cut off.
  bool resumes = false;      // The process may exist already.
  uint64_t input_offset = 0;
  Offsets offsets;

  // From level 4.
  uint64_t linger_us = 0;  // After its exit, for others to close its stdout and stderr.
  bool revives = false;    // It is started again if a signal from inside ends it.

  auto fields() {
    return std::tie(programs, argv, env, script, cwd, user, has_stdin, timeout_us, max_output, id, kind,
                    title, shell, rows, columns, patience_us, resumes, input_offset, offsets.output,
                    offsets.error_output, linger_us, revives);
  }
};

struct ReadOutput {
  std::string process;
  std::string reader;
  bool follows = true;
  uint64_t patience_us = 0;
  Offsets offsets;

  auto fields() {
    return std::tie(process, reader, follows, patience_us, offsets.output, offsets.error_output);
  }
};

struct WriteInput {
  std::string process;
  std::string writer;
  uint64_t offset = 0;
  bool closes = false;

  auto fields() { return std::tie(process, writer, offset, closes); }
};

struct Control {
  enum class Action : uint8_t {
    inspect = 0,
    wait = 1,
    kill = 2,
    signal = 3,  // Once for each `name`.
    resize = 4,
    abandon = 5,  // Its caller hung up: kill it after `grace_us`, unless the caller is back.
    dismiss = 6,  // The reader of that `name` won't be back.
    outlive = 7,  // From level 4: wait for its end, and then kill all that commands have running.
  };
  std::string process;
  Action action = Action::inspect;
  std::string name;
  int32_t signal = 0;
  uint16_t rows = 0;
  uint16_t columns = 0;
  uint64_t grace_us = 0;

  auto fields() { return std::tie(process, action, name, signal, rows, columns, grace_us); }
};

struct Connect {
  uint16_t port = 0;

  auto fields() { return std::tie(port); }
};

struct KeptNetwork {
  int32_t descriptor = -1;  // The agent's.

  auto fields() { return std::tie(descriptor); }
};

struct Skew {
  int64_t nanoseconds = 0;  // By which the host's monotonic clock is ahead.

  auto fields() { return std::tie(nanoseconds); }
};

enum class Outcome : uint8_t { exited = 0, signaled = 1, timed_out = 2, out_of_memory = 3 };

struct Exit {
  int32_t exit_code = 0;
  Outcome outcome = Outcome::exited;
  bool truncated = false;
  uint64_t duration_us = 0;
  // By the host's monotonic clock, and wide enough to hold all that the command did. 0 from agents that
  // predate layers on demand.
  uint64_t began_us = 0;
  uint64_t ended_us = 0;

  auto fields() { return std::tie(exit_code, outcome, truncated, duration_us, began_us, ended_us); }
};

struct ProcessInfo {
  std::string id;
  ProcessKind kind = ProcessKind::command;
  std::string title;
  int32_t pid = 0;  // 0 for a kept shell's command.
  bool has_terminal = false;
  uint64_t started_at_us = 0;  // Unix time.
  Offsets sizes;
  bool has_ended = false;
  Exit exit;

  auto fields() {
    return std::tie(id, kind, title, pid, has_terminal, started_at_us, sizes.output, sizes.error_output,
                    has_ended, exit.exit_code, exit.outcome, exit.truncated, exit.duration_us, exit.began_us,
                    exit.ended_us);
  }
};

struct FileRequest {
  std::string path;  // Absolute.
  std::string user;
  int32_t mode = -1;               // For write_file. Negative for the default.
  uint64_t max_size = kUnlimited;  // For read_file.

  // From level 3.
  bool has_disk_limit = false;  // So a full disk is not the node's.
  bool lends = false;
  // For prepare: also a directory that is there. Otherwise: work as root, and make new files the user's.
  bool hands_over = false;

  // From level 4, as is `hands_over` for other calls than prepare. These three are for change_file.
  enum class Change : uint8_t { remove = 0, move = 1, make_directory = 2 } change = Change::remove;
  std::string destination;
  bool is_recursive = false;

  bool keeps_owners = false;  // For write_tree.

  auto fields() {
    return std::tie(path, user, mode, max_size, has_disk_limit, lends, hands_over, change, destination,
                    is_recursive, keeps_owners);
  }
};

Error too_large(const std::string& path, uint64_t max_size);

std::string encode_failure(const Error& error);
Error decode_failure(std::string_view payload);

std::string encode_entry(const tree::Entry& entry);
tree::Entry decode_entry(std::string_view payload);  // Without xattrs or a role.
tree::Entry decode_layers_entry(std::string_view payload);

}  // namespace dsec::wire
