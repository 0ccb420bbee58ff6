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
//   request                   then the node sends     the agent replies
//   ping                                              done
//   run         Run           data..., done           data and error_output..., exit
//   prepare     FileRequest                           done
//   read_file   FileRequest                           data..., done
//   write_file  FileRequest   data..., done           done
//   read_tree   FileRequest                           a tree, done
//   write_tree  FileRequest   a tree, done            done
//   stat        FileRequest                           entry, done
//   list_dir    FileRequest                           entry..., done
//
// A tree is entry frames, each file's followed by its data. `prepare` checks that the user exists,
// and makes the path a directory.
namespace dsec::wire {

inline constexpr uint64_t kUnlimited = UINT64_MAX;
inline constexpr int kScriptFd = 9;  // The highest that every sh can redirect.
inline constexpr size_t kMaxListedEntries = 100'000;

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

  auto fields() {
    return std::tie(programs, argv, env, script, cwd, user, has_stdin, timeout_us, max_output);
  }
};

enum class Outcome : uint8_t { exited = 0, signaled = 1, timed_out = 2, out_of_memory = 3 };

struct Exit {
  int32_t exit_code = 0;
  Outcome outcome = Outcome::exited;
  bool truncated = false;
  uint64_t duration_us = 0;

  auto fields() { return std::tie(exit_code, outcome, truncated, duration_us); }
};

struct FileRequest {
  std::string path;  // Absolute.
  std::string user;
  int32_t mode = -1;               // For write_file. Negative for the default.
  uint64_t max_size = kUnlimited;  // For read_file.

  auto fields() { return std::tie(path, user, mode, max_size); }
};

Error too_large(const std::string& path, uint64_t max_size);

std::string encode_failure(const Error& error);
Error decode_failure(std::string_view payload);

// Without xattrs.
std::string encode_entry(const tree::Entry& entry);
tree::Entry decode_entry(std::string_view payload);

}  // namespace dsec::wire
