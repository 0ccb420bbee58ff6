#include "node/spec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "gpu/inventory.h"

namespace dsec::node {
namespace {

constexpr size_t kMaxPathBytes = 4095;
constexpr size_t kMaxNameBytes = 256;
constexpr size_t kMaxLabels = 64;
constexpr size_t kMaxLabelValueBytes = 4 * kKiB;
constexpr size_t kMaxToolkits = 32;
constexpr size_t kMaxProtectedPaths = 64;
constexpr int64_t kMaxForks = 1024;
constexpr size_t kMaxCommandBytes = 4 * kMiB;
constexpr size_t kMaxListBytes = kMiB;  // Of an environment, and of argv.
constexpr size_t kMaxIdBytes = 64;
constexpr double kMaxPatience = 24 * 3600;
constexpr double kMaxSeconds = 365 * 24 * 3600;

void require_text(std::string_view field, std::string_view text, size_t most) {
  require_at_most(field, text.size(), most, "bytes");
  if (text.find('\0') != std::string_view::npos) {
    throw Error(Code::invalid_argument, fmt::format("{} holds a NUL byte", field));
  }
}

void require_name(std::string_view field, std::string_view text, size_t most) {
  if (text.empty()) throw Error(Code::invalid_argument, fmt::format("{} is empty", field));
  require_text(field, text, most);
}

void require_key(std::string_view field, std::string_view key) {
  require_name(fmt::format("a name in {}", field), key, kMaxNameBytes);
  if (key.find('=') != std::string_view::npos) {
    throw Error(Code::invalid_argument, fmt::format("the name {} in {} holds a '='", quote(key), field));
  }
}

void require_labels(std::string_view field, const Strings& labels) {
  require_at_most(field, labels.size(), kMaxLabels, "entries");
  for (const auto& [key, value] : labels) {
    require_key(field, key);
    require_text(fmt::format("{}[{}]", field, quote(key)), value, kMaxLabelValueBytes);
  }
}

// The kernel counts each string's pointer and NUL too.
constexpr size_t cost_of(size_t bytes) { return bytes + sizeof(char*) + 1; }

void require_env(const Strings& env) {
  size_t bytes = 0;
  for (const auto& [name, value] : env) bytes += cost_of_variable(name, value);
  for (const auto& [name, value] : env) validate_variable(name, value, bytes);
}

backend::CpuClass cpu_class_of(const std::optional<std::string>& qos) {
  if (!qos) return backend::CpuClass::ordinary;
  if (qos == "best_effort") return backend::CpuClass::best_effort;
  if (qos == "latency_sensitive") return backend::CpuClass::latency_sensitive;
  throw Error(Code::invalid_argument, "qos must be 'best_effort' or 'latency_sensitive', not " + quote(*qos));
}

void validate_full_vm(const SandboxSpec& spec, const backend::ComputerSpec& computer) {
  if (computer.firmware) require_one_of("firmware", *computer.firmware, {"bios", "uefi"});
  if (computer.disk_bus) require_one_of("disk_bus", *computer.disk_bus, {"virtio", "sata"});
  if (computer.network_card) require_one_of("network_card", *computer.network_card, {"virtio", "e1000"});
  if (computer.display)
    require_one_of("display", *computer.display, {"virtio", "virtio_2d", "virtio_3d", "vga"});
  if (computer.screen_width) require_range<int64_t>("screen_width", *computer.screen_width, 320, 4096);
  if (computer.screen_height) require_range<int64_t>("screen_height", *computer.screen_height, 320, 4096);
  validate_seconds("boot_timeout", computer.boot_timeout);
  if (spec.disk_limit_mb)
    throw Error(Code::unsupported, "a full VM takes no disk_limit_mb: its disk's size is that");
  if (!spec.protected_paths.empty())
    throw Error(Code::unsupported, "a full VM takes no protected_paths, since root there owns the system");
}

}  // namespace

template <typename Number>
void require_range(std::string_view field, Number value, Number least, Number most) {
  if (value >= least && value <= most) return;
  throw Error(Code::invalid_argument,
              fmt::format("{} must be from {} to {}, not {}", field, least, most, value));
}
template void require_range(std::string_view, int64_t, int64_t, int64_t);

void require_one_of(std::string_view field, std::string_view value,
                    const std::vector<std::string_view>& choices) {
  if (std::ranges::count(choices, value) > 0) return;
  throw Error(Code::invalid_argument,
              fmt::format("{} must be '{}', not {}", field, fmt::join(choices, "' or '"), quote(value)));
}

backend::Limits SandboxSpec::limits() const {
  return {.has_own_kernel = is_vm(),
          .computer = computer,
          .memory_bytes = memory_limit_mb * kMiB,
          .cpu_cores = cpu_cores_limit,
          .processes = static_cast<uint64_t>(pids_limit),
          .cpu_class = cpu_class_of(qos),
          .disk_bytes = disk_limit_mb ? std::optional<uint64_t>(*disk_limit_mb * kMiB) : std::nullopt,
          .protected_paths = protected_paths,
          .hides_protected_paths = hide_protected_paths,
          .nests = nested_namespaces};
}

std::vector<std::string> SandboxSpec::images() const {
  std::vector<std::string> all{container_image};
  if (workspace) all.push_back(*workspace);
  all.insert(all.end(), toolkits.begin(), toolkits.end());
  return all;
}

void require_at_most(std::string_view field, size_t count, size_t most, std::string_view unit) {
  if (count <= most) return;
  throw Error(Code::limit_exceeded, fmt::format("{} holds at most {} {}, not {}", field, most, unit, count));
}

void validate_seconds(std::string_view field, double seconds) {
  if (seconds > 0 && seconds <= kMaxSeconds) return;
  throw Error(Code::invalid_argument,
              fmt::format("{} must be above 0 and at most {} seconds, not {}", field, kMaxSeconds, seconds));
}

void validate_absolute_path(std::string_view field, std::string_view path) {
  require_name(field, path, kMaxPathBytes);
  if (!path.starts_with('/'))
    throw Error(Code::invalid_argument,
                fmt::format("{} must be an absolute path, not {}", field, quote(path)));
}

void validate(const SandboxSpec& spec) {
  if (spec.backend != "container" && !spec.is_vm()) {
    throw Error(Code::unsupported,
                fmt::format("this node has no backend {}, only 'container', 'microvm' and 'fullvm'",
                            quote(spec.backend)));
  }
  if (spec.computer) validate_full_vm(spec, *spec.computer);
  require_name(spec.computer ? "disk_image" : "container_image", spec.container_image, kMaxPathBytes);
  require_at_most("toolkits", spec.toolkits.size(), kMaxToolkits, "images");
  require_range<int64_t>("memory_limit_mb", spec.memory_limit_mb, spec.is_vm() ? 128 : 16, 1 << 24);
  if (spec.cpu_cores_limit) require_range<double>("cpu_cores_limit", *spec.cpu_cores_limit, 0.01, 4096);
  if (spec.disk_limit_mb) require_range<int64_t>("disk_limit_mb", *spec.disk_limit_mb, 16, 1 << 22);
  require_range<int64_t>("pids_limit", spec.pids_limit, 1, 1 << 22);
  cpu_class_of(spec.qos);
  if (spec.gpu && spec.is_vm()) throw Error(Code::unsupported, "a VM takes no gpu; use a container");
  if (spec.gpu) gpu::parse_mode(*spec.gpu);
  if (spec.init_user) require_name("init_user", *spec.init_user, kMaxNameBytes);
  require_env(spec.env);
  if (spec.workdir) validate_absolute_path("workdir", *spec.workdir);
  require_at_most("protected_paths", spec.protected_paths.size(), kMaxProtectedPaths, "paths");
  for (const std::string& path : spec.protected_paths)
    validate_absolute_path("each of protected_paths", path);
  if (spec.nested_namespaces && spec.is_vm())
    throw Error(Code::unsupported, "nested_namespaces is for containers; a VM's root needs none");
  // From another mount namespace, a directory above a protected path could be renamed.
  if (spec.nested_namespaces && !spec.protected_paths.empty())
    throw Error(Code::unsupported, "protected_paths would not hold with nested_namespaces; give only one");
  require_range<double>("output_grace", spec.output_grace, 0, 60);
  validate_seconds("ttl_running_stop", spec.ttl_running_stop);
  if (spec.job) require_name("job", *spec.job, kMaxNameBytes);
  require_labels("labels", spec.labels);
  require_labels("node_labels", spec.node_labels);
}

void validate(const ForkSpec& spec) {
  require_range<int64_t>("the count of forks", spec.count, 1, kMaxForks);
  validate_seconds("timeout", spec.timeout);
  if (spec.key) validate_key(*spec.key);
}

void validate(const TerminalSize& size) {
  require_range<int64_t>("rows", size.rows, 1, UINT16_MAX);
  require_range<int64_t>("columns", size.columns, 1, UINT16_MAX);
}

void validate(const Patience& patience) {
  require_range<double>("patience", patience.seconds, 0, kMaxPatience);
}

size_t cost_of_variable(std::string_view name, std::string_view value) {
  return cost_of(name.size() + 1 + value.size());
}

void validate_variable(std::string_view name, std::string_view value, size_t cost_of_all) {
  require_key("env", name);
  require_text(fmt::format("env[{}]", quote(name)), value, kMaxArgumentBytes - name.size() - 1);
  require_at_most("env", cost_of_all, kMaxListBytes, "bytes");
}

void validate_key(std::string_view key, std::string_view field) { require_name(field, key, kMaxNameBytes); }

void validate_signal(int64_t number) { require_range<int64_t>("signal", number, 1, 64); }

std::string name_or_random(std::string_view field, const std::optional<std::string>& name) {
  if (!name) return random_hex(8);
  const auto is_allowed = [](unsigned char byte) {
    return std::isalnum(byte) || byte == '_' || byte == '.' || byte == '-';
  };
  if (name->size() <= kMaxIdBytes && std::isalnum(static_cast<unsigned char>((*name)[0])) &&
      std::ranges::all_of(*name, is_allowed)) {
    return *name;
  }
  throw Error(Code::invalid_argument,
              fmt::format("{} must be a letter or digit and up to 63 more, or '_', '.' and '-', not {}",
                          field, quote(*name)));
}

void validate(const CommandSpec& spec) {
  const bool is_interactive = spec.kind == wire::ProcessKind::shell || spec.terminal;
  if (spec.command ? !spec.argv.empty() : spec.argv.empty() && !is_interactive) {
    throw Error(Code::invalid_argument, "give either command, or argv with at least one word");
  }
  if (spec.shell && (!spec.command || !spec.env.empty() || spec.cwd || spec.user)) {
    throw Error(Code::invalid_argument, "a command in a kept shell takes no argv, env, cwd or user");
  }
  if (spec.resumption && !spec.id) throw Error(Code::invalid_argument, "resume needs the command's id");
  if (spec.terminal) validate(*spec.terminal);
  validate(spec.patience);
  if (spec.command) require_text("command", *spec.command, kMaxCommandBytes);
  if (!spec.argv.empty()) require_name("the program in argv", spec.argv[0], kMaxPathBytes);
  size_t bytes = 0;
  for (const std::string& word : spec.argv) {
    require_text("a word of argv", word, kMaxArgumentBytes);
    bytes += cost_of(word.size());
  }
  require_at_most("argv", bytes, kMaxListBytes, "bytes");
  require_env(spec.env);
  if (spec.cwd) require_name("cwd", *spec.cwd, kMaxPathBytes);
  if (spec.user) require_name("user", *spec.user, kMaxNameBytes);
  if (spec.timeout) validate_seconds("timeout", *spec.timeout);
  if (spec.max_output) require_range<int64_t>("max_output", *spec.max_output, 0, INT64_MAX);
}

void validate(const FileSpec& spec) {
  require_name("path", spec.path, kMaxPathBytes);
  if (spec.user) require_name("user", *spec.user, kMaxNameBytes);
}

}  // namespace dsec::node
