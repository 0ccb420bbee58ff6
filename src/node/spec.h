#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What callers ask for, in any protocol, with the defaults. validate() holds each to its limits, and
// throws an error that names the field.
namespace dsec::node {

using Strings = std::map<std::string, std::string>;

struct SandboxSpec {
  std::string backend = "container";
  std::string container_image;
  std::optional<std::string> workspace;
  std::vector<std::string> toolkits;
  int64_t memory_limit_mb = 4096;
  std::optional<double> cpu_cores_limit;
  int64_t pids_limit = 4096;
  std::string init_user = "root";
  Strings env;
  std::string workdir = "/";
  double ttl_running_stop = 24 * 3600;
  std::optional<std::string> job;
  Strings labels;

  std::vector<std::string> images() const;  // Lowest first.
  bool operator==(const SandboxSpec&) const = default;
};

struct CommandSpec {
  std::optional<std::string> command;  // For a shell. Otherwise there is argv.
  std::vector<std::string> argv;
  Strings env;
  std::optional<std::string> cwd;
  std::optional<std::string> user;
  std::optional<double> timeout;
  std::optional<int64_t> max_output;
};

struct FileSpec {
  std::string path;
  std::optional<std::string> user;
  std::optional<uint32_t> mode;
  std::optional<uint64_t> max_size;  // Of what a read may send.
};

void validate(const SandboxSpec& spec);
void validate(const CommandSpec& spec);
void validate(const FileSpec& spec);
void validate_seconds(std::string_view field, double seconds);

// The most that the kernel takes as one argument or variable.
inline constexpr size_t kMaxArgumentBytes = 128 * 1024 - 1;

}  // namespace dsec::node
