#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "tree/entry.h"
#include "wire/messages.h"

namespace dsec::backend {

struct Program {
  std::vector<std::string> argv;
  std::map<std::string, std::string> env;  // HOME is added unless it is there.
};

// A Python that is started once, and forked for each run.
struct Warmth {
  Program program;
  std::vector<std::string> imports;  // Those that the image lacks are passed over.
};

struct LaneSpec {
  std::shared_ptr<const image::Stack> images;
  std::string user;
  bool has_gpu = false;  // Then it has the driver, and each run is given a device.
  std::optional<Warmth> warmth;
};

// Something in the work directory: a file, a directory or a link.
struct WorkFile {
  tree::Entry entry;
  std::string bytes;
};
using WorkFiles = std::vector<WorkFile>;  // A parent that is not among them is made.

inline constexpr uint64_t kMostOutputBytes = 16 * kMiB;  // A program that writes more to a stream is killed.
inline constexpr uint64_t kMostFetchedBytes = 32 * kMiB;
inline constexpr uint64_t kMostBuiltBytes = 256 * kMiB;
inline constexpr size_t kMostWorkFiles = 10'000;

struct Run {
  Program program;  // In a warm lane, only the variables of its GPU may differ from the lane's.
  const WorkFiles* files = nullptr;
  std::string_view input;
  Limits limits;
  double timeout = 0;
  uint64_t max_output = kMostOutputBytes;
  std::vector<std::string> fetch;     // From the work directory, unless absolute.
  bool builds = false;                // After a success, the work directory is kept in place of those.
  std::function<void(bool)> on_rest;  // Told when the program ceases to use a core, and begins again.
};

struct Ran {
  wire::Exit exit;
  std::string output;
  std::string error_output;
  std::optional<double> cpu_seconds;
  uint64_t peak_memory_bytes = 0;
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> unfetched;  // Why not.
  WorkFiles built;
};

// Runs programs on one stack of images, one after another, each in a new container that is made ahead.
// One thread at a time may use it, and every call but interrupt() may block, the destructor too. After an
// error from prepare() it is of no more use. It ends with the node's process.
class Lane {
 public:
  virtual ~Lane() = default;

  // Removes the last container, and makes the next.
  virtual void prepare() = 0;

  // Once for each prepare(). No process of the run is left when it returns.
  virtual Ran run(const Run& run) = 0;

  // From any thread: makes the run in progress, or the next one unless prepare() comes first, throw
  // Code::unavailable. `for_good` ends a prepare() too, and all later calls.
  virtual void interrupt(bool for_good) = 0;

  // Why it runs each program from the start, although it was to be warm. Empty otherwise.
  virtual const std::string& why_cold() const = 0;

  virtual std::shared_ptr<const cache::Reliance> reliance() const = 0;  // As for an Instance.
};

}  // namespace dsec::backend
