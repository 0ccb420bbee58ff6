#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/client.h"

// What each command of the program does, once its arguments are parsed. Each returns the exit code.
// What is left unset here gets the node's default, and the node checks every range.
namespace dsec::cli {

struct ImportOptions {
  std::string source;  // A directory, a tar, or "-" for stdin.
  std::string name;
  std::optional<std::string> at;
  std::optional<std::string> owner;
  bool is_disk = false;
};

struct PullOptions {
  std::vector<std::string> names;
  std::optional<std::string> file;  // Of more names, or "-" for stdin.
  std::optional<std::string> platform;
  std::optional<int64_t> jobs;
  bool missing = false;
  bool force = false;
  bool json = false;
};

struct CollectOptions {
  bool dry_run = false;
  bool json = false;
};

struct ListOptions {
  bool json = false;
  bool quiet = false;
};

struct SandboxFilter {
  std::optional<std::string> job;
  std::vector<std::string> labels;
  bool all = false;
};

// Who runs a command, where, and with which variables.
struct Context {
  std::optional<std::string> user;
  std::optional<std::string> workdir;
  std::vector<std::string> env;  // KEY=VALUE, or KEY for this process's value.
};

struct NetworkRules {
  std::vector<std::string> allowed;
  std::vector<std::string> denied;
};

struct FullVmOptions {
  std::optional<std::string> firmware;
  std::optional<std::string> disk_bus;
  std::optional<std::string> network_card;
  std::optional<std::string> display;
  std::optional<int64_t> screen_width;
  std::optional<int64_t> screen_height;
  std::optional<bool> agent;
  std::optional<double> boot_timeout;
  bool cold_boot = false;
  bool no_wait = false;
};

struct InputOptions {
  std::string text;  // Or a chord.
  int64_t x = 0;
  int64_t y = 0;
  std::optional<std::string> button;
  std::optional<int64_t> count;
};

struct SandboxOptions {
  std::string image;
  std::optional<std::string> workspace;
  std::vector<std::string> toolkits;
  std::optional<std::string> backend;
  std::optional<int64_t> memory_mb;
  std::optional<int64_t> disk_mb;
  std::optional<double> cpus;
  std::optional<int64_t> pids_limit;
  std::optional<std::string> qos;
  std::optional<std::string> gpu;
  std::optional<double> ttl;
  std::optional<double> create_timeout;
  std::optional<std::string> job;
  std::optional<std::string> key;
  std::vector<std::string> labels;
  NetworkRules network;
  std::vector<std::string> protected_paths;
  bool hides_protected_paths = false;
  bool is_movable = false;
  std::vector<std::string> node_labels;
  Context context;
  FullVmOptions full_vm;
};

struct ExecOptions {
  std::vector<std::string> argv;          // Empty for the sandbox's shell, or with `run` for the image's CMD.
  std::optional<std::string> entrypoint;  // For `run`, in place of the image's.
  Context context;
  std::optional<double> timeout;
  std::optional<int64_t> max_output;
  std::optional<std::string> key;
  bool interactive = false;
  bool tty = false;
  bool detach = false;
  std::string detach_keys;  // As bytes.
};

struct AttachOptions {
  std::string process;
  std::optional<uint64_t> tail;
  bool close_stdin = false;
  std::string detach_keys;
};

struct KillOptions {
  std::string process;
  std::optional<std::string> signal;  // A name or a number.
};

struct ReplayOptions {
  std::string file;  // Or "-" for stdin.
  std::optional<std::string> sandbox;
  std::vector<std::string> env;
  bool all = false;
  bool keep = false;
  bool json = false;
};

struct CopyOptions {
  std::string source;
  std::string destination;
  std::optional<std::string> user;
};

struct ForkOptions {
  std::optional<int64_t> count;
  std::optional<std::string> job;
  std::vector<std::string> labels;
  std::optional<double> timeout;
};

struct PackOptions {
  std::string name;
  std::vector<std::string> exclude;
  std::vector<std::string> keep;
  std::vector<std::string> env;
  bool no_memory = false;
  bool json = false;
};

struct BuildOptions {
  std::string context;  // A directory, a tar, or "-" for a tar on stdin.
  std::optional<std::string> file;
  std::vector<std::string> names;
  std::optional<std::string> target;
  std::vector<std::string> arguments;  // As variables are given.
  std::vector<std::string> secrets;
  std::optional<double> step_timeout;
  bool no_cache = false;
  bool pull = false;
  bool dry_run = false;
  bool quiet = false;
};

struct CheckOptions {
  std::vector<std::string> projects;
  std::vector<std::string> ignore;
  bool strict = false;
  bool json = false;
};

struct ExportOptions {
  std::string destination;  // A file, "-", oci:DIRECTORY or docker://NAME.
  std::optional<std::string> name;
};

// Of `steps` these read only the limits, network, job and labels, and of `images` only those.
int build_image(const Client& client, const BuildOptions& options, const SandboxOptions& steps);
int check_image(const Client& client, const SandboxOptions& images, const CheckOptions& options);
int export_image(const Client& client, const SandboxOptions& images, const ExportOptions& options);

int fork_sandbox(const Client& client, const std::string& id, const ForkOptions& options);
int pack_sandbox(const Client& client, const std::string& id, const PackOptions& options);

int import_image(const Client& client, const ImportOptions& options);
int pull_images(const Client& client, const PullOptions& options);
int collect_garbage(const Client& client, const CollectOptions& options);
int show_cache(const Client& client, bool as_json);
int list_images(const Client& client, const ListOptions& options);
int inspect_image(const Client& client, const std::string& reference);
int remove_images(const Client& client, const std::vector<std::string>& references);

boost::json::value start_sandbox(const Client& client, const SandboxOptions& options);
int create_sandbox(const Client& client, const SandboxOptions& options);
int list_sandboxes(const Client& client, const SandboxFilter& filter, const ListOptions& options);
int inspect_sandbox(const Client& client, const std::string& id);
int audit_sandbox(const Client& client, const std::string& id, const ListOptions& options);
int stop_sandboxes(const Client& client, const std::vector<std::string>& ids);

// `change` is "pause" or "resume", or for a job also "stop".
int change_sandboxes(const Client& client, const std::vector<std::string>& ids, const std::string& change);
int change_job(const Client& client, const std::string& job, const std::string& change);

int set_network_rules(const Client& client, const std::string& id, const NetworkRules& rules);
int list_refusals(const Client& client, const std::string& id, const ListOptions& options);

int exec_command(const Client& client, const std::string& id, const ExecOptions& options);
int run_command(const Client& client, SandboxOptions sandbox, ExecOptions command);
int open_shell(const Client& client, const std::string& id, ExecOptions options);

int print_log(const Client& client, const std::string& id);
int replay_log(const Client& client, const ReplayOptions& options);

int list_processes(const Client& client, const std::string& id, const ListOptions& options);
int attach_process(const Client& client, const std::string& id, const AttachOptions& options);
int kill_process(const Client& client, const std::string& id, const KillOptions& options);

int forward_port(const Client& client, const std::string& id, const std::string& ports);  // [LOCAL:]PORT

int save_screenshot(const Client& client, const std::string& id, const std::string& path);  // "-" is stdout.
void report_screenshot(const std::string& png);  // That of an error. It goes to a temporary file.
int show_console(const Client& client, const std::string& id);
int give_input(const Client& client, const std::string& id, const std::string& action,
               const InputOptions& options);

int copy_files(const Client& client, const CopyOptions& options);

}  // namespace dsec::cli
