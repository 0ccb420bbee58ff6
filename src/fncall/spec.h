#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "async/task.h"
#include "base/units.h"
#include "iam/records.h"
#include "node/wanted_images.h"

// What callers ask of FnCall, in any protocol.
namespace dsec::fncall {

inline constexpr size_t kMostRequestBytes = 64 * kMiB;
inline constexpr size_t kMostCases = 10'000;

// One run of the program.
struct Case {
  std::string input;
  double timeout = 10;
  std::optional<int64_t> memory_limit_mb;
  std::optional<double> cpu_cores_limit;
  std::optional<int64_t> disk_limit_mb;
  int64_t pids_limit = 1024;
  std::optional<int64_t> max_output;
};

struct CallSpec {
  std::string language = "python";
  std::string code;
  std::optional<std::string> image;
  std::map<std::string, std::string> files;
  std::vector<std::string> fetch_files;
  bool may_fetch_absolute = false;
  std::map<std::string, std::string> env;
  double compile_timeout = 30;
  std::optional<std::string> gpu;
  std::optional<std::string> job;
  std::vector<Case> cases;
  iam::Owner owner;
  std::optional<node::WantedImages> images;  // What `image` means to its owner.

  double queue_timeout = 3600;  // For each wait.
  // In its place: a call leaves the queue only while its run's timeout fits before this, and is given up at
  // it.
  std::optional<async::Clock::time_point> deadline;
};

// Throws an error that names the field.
void validate(const CallSpec& spec);

// As tree::Entry wants it. Throws Code::invalid_argument unless the path stays in the work directory.
std::string work_path(std::string_view field, const std::string& path);

}  // namespace dsec::fncall
