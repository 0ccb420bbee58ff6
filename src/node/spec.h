#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "net/grant.h"
#include "wire/messages.h"

// What callers ask for, in any protocol, with the defaults. validate() holds each to its limits, and
// throws an error that names the field.
namespace dsec::node {

using Strings = std::map<std::string, std::string>;

struct SandboxSpec {
  std::string backend = "container";
  std::string container_image;  // Or a full VM's disk.
  std::optional<std::string> workspace;
  std::vector<std::string> toolkits;
  int64_t memory_limit_mb = 4096;
  std::optional<double> cpu_cores_limit;
  int64_t pids_limit = 4096;
  std::optional<std::string> init_user;  // This and the next two lie over the base image's.
  Strings env;
  std::optional<std::string> workdir;
  double ttl_running_stop = 24 * 3600;
  std::optional<std::string> job;
  Strings labels;
  std::optional<std::string> qos;
  std::optional<int64_t> disk_limit_mb;
  net::Rules network_rules;  // The first ones.
  std::vector<std::string> protected_paths;
  bool hide_protected_paths = false;
  std::optional<std::string> gpu;
  std::optional<backend::ComputerSpec> computer;  // Just for the backend "fullvm".
  bool movable = false;  // A container may go to another node, at the cost of its processes.
  Strings node_labels;   // That its node must have. A cluster sees to that.
  bool nested_namespaces = false;
  bool stops_with_main = false;
  double output_grace = 0;  // Seconds that a command which has exited waits for others to close its output.

  std::vector<std::string> images() const;  // Lowest first.
  backend::Limits limits() const;
  bool is_vm() const { return backend == "microvm" || computer; }
  bool has_own_disk() const { return disk_limit_mb || is_vm(); }
  bool operator==(const SandboxSpec&) const = default;
};

struct ForkSpec {
  int64_t count = 1;
  std::optional<std::string> job;  // In place of the source's.
  Strings labels;                  // Over the source's.
  std::optional<std::string> key;
  double timeout = 300;
  std::vector<std::string> principals;  // Whose they are, in the source's project.
  std::string rollout;                  // That of the worker who asks.
  std::string request_id;
};

struct TerminalSize {
  int64_t rows = 24;
  int64_t columns = 80;
};

// What becomes of a process whose caller is cut off.
struct Patience {
  double seconds = 0;
  bool covers_hangup = false;  // Otherwise a client that hangs up has gone for good.
};

// How far a caller had come, who now repeats its request.
struct Resumption {
  uint64_t input_offset = 0;
  wire::Offsets offsets;
};

struct CommandSpec {
  wire::ProcessKind kind = wire::ProcessKind::command;
  std::optional<std::string> id;
  std::optional<std::string> command;  // For a shell. Otherwise there is argv.
  std::vector<std::string> argv;
  Strings env;
  std::optional<std::string> cwd;
  std::optional<std::string> user;
  std::optional<double> timeout;
  std::optional<int64_t> max_output;
  std::optional<std::string> shell;  // The kept one to run in.
  std::optional<TerminalSize> terminal;
  bool keeps_stdin = true;  // Of a spawned one.
  bool is_main = false;
  bool revives = false;
  Patience patience{.seconds = 60};
  std::optional<Resumption> resumption;
};

struct ReadSpec {
  std::optional<std::string> reader;
  wire::Offsets offsets;
  bool follows = true;
  Patience patience;
};

struct WriteSpec {
  std::optional<std::string> writer;
  uint64_t offset = 0;
  bool closes = false;
};

struct FileSpec {
  std::string path;
  std::optional<std::string> user;
  std::optional<uint32_t> mode;
  std::optional<uint64_t> max_size;  // Of what a read may send.
  std::optional<std::string> top;    // What a downloaded directory is called in the tar.
  bool keeps_owners = false;         // Of an uploaded tree.
};

void validate(const SandboxSpec& spec);
void validate(const ForkSpec& spec);
void validate(const CommandSpec& spec);
void validate(const FileSpec& spec);
void validate(const TerminalSize& size);
void validate(const Patience& patience);
// For variables that are set one by one. The first gives the bytes that one takes of an environment.
size_t cost_of_variable(std::string_view name, std::string_view value);
void validate_variable(std::string_view name, std::string_view value, size_t cost_of_all);
void validate_key(std::string_view key, std::string_view field = "key");
void validate_absolute_path(std::string_view field, std::string_view path);
void validate_signal(int64_t number);
void validate_seconds(std::string_view field, double seconds);
template <typename Number>
void require_range(std::string_view field, Number value, Number least, Number most);
void require_one_of(std::string_view field, std::string_view value,
                    const std::vector<std::string_view>& choices);
void require_at_most(std::string_view field, size_t count, size_t most, std::string_view unit);

// The caller's name for a process, reader or writer, checked; or else a random one.
std::string name_or_random(std::string_view field, const std::optional<std::string>& name);

// The most that the kernel takes as one argument or variable.
inline constexpr size_t kMaxArgumentBytes = 128 * 1024 - 1;

}  // namespace dsec::node
