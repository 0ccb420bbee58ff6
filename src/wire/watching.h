#pragma once

#include <cstdint>
#include <string>
#include <tuple>

// The messages of watch_dir. A watch stays in the sandbox between calls, which name it by their own number.
//
//   step    the agent replies
//   begin   done, once it watches
//   take    data..., each a DirEvent, then done, with the watched path
//   end     done
namespace dsec::wire {

inline constexpr size_t kMaxWatches = 64;
inline constexpr size_t kMaxDirEvents = 16384;  // That nobody has taken yet.

// It can be read as a FileRequest, as an agent does that lacks the call.
struct WatchRequest {
  enum class Step : uint8_t { begin = 0, take = 1, end = 2 };

  std::string path;  // Absolute.
  std::string user;
  uint64_t number = 0;
  Step step = Step::begin;
  bool is_recursive = false;
  uint32_t patience_ms = 0;  // For a first event to take.

  auto fields() { return std::tie(path, user, number, step, is_recursive, patience_ms); }
};

struct DirEvent {
  enum class Kind : uint8_t { create = 0, write = 1, remove = 2, move_away = 3, attributes = 4 };

  Kind kind = Kind::create;
  std::string name;  // Relative to the watched path.

  auto fields() { return std::tie(kind, name); }
  bool operator==(const DirEvent&) const = default;
};

}  // namespace dsec::wire
