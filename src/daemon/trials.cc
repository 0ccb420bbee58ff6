#include "daemon/trials.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "backend/container/layer_mounts.h"
#include "backend/container/root_fs.h"
#include "base/accounts.h"
#include "base/files.h"
#include "base/namespaces.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/cache_trial.h"
#include "daemon/kernel_limits.h"
#include "daemon/trial_node.h"
#include "image/store.h"

namespace dsec::daemon {
namespace {

constexpr const char* kImage = "trial";
constexpr const char* kSeeKernelLog = "dmesg | tail  # The kernel's log has its reason";

// A probe of spawner/probes.cc, with the flag that it tests.
struct Trial {
  const char* name;
  const char* probe;
  const char* flag;
  const char* success;
  std::string remedy;
  bool is_optional = false;  // Then a lack is only a warning.
};

std::vector<Trial> sandbox_trials() {
  return {
      {"sandbox", "command", "", "one started, ran a command and stopped", kSeeKernelLog},
      {"memory limit", "memory", "--memory=16m", "enforced", "boot with cgroup_enable=memory"},
      {"pids limit", "pids", "--pids-limit=8", "enforced", "boot a kernel built with CONFIG_CGROUP_PIDS"},
      {"cpu limit", "cpu", "--cpus=0.25", "enforced", "boot a kernel built with CONFIG_CFS_BANDWIDTH"},
      {"disk limit", "disk", "--disk-limit=16m", "enforced",
       "apt-get install e2fsprogs && modprobe -a loop ext4", true},
      {"terminal", "terminal", "", "a sandbox opened one, and read from it",
       sysctl_command("kernel.pty.max", "$(($(sysctl -n kernel.pty.max) + 4096))")},
      {"loopback", "loopback", "", "a sandbox connected to itself", kSeeKernelLog},
      {"network rules", "loopback", "--deny=*", "a sandbox got a link with a filter, and nothing was sent",
       "modprobe -a veth sch_ingress cls_bpf", true},
      {"seccomp filter", "seccomp", "", "a forbidden system call was refused",
       "boot a kernel built with CONFIG_SECCOMP_FILTER"},
  };
}

std::string find_programs() {
  for (const char* name : {"dsec", "dsec-cache", "dsec-gateway", "dsec-spawner", "dsec-agent"}) {
    check(::access(sibling_program(name).c_str(), X_OK), sibling_program(name));
  }
  return "all six lie side by side";
}

// A user namespace with the sandboxes' ids.
Fd make_id_map() {
  const pid_t child = fork_with(CLONE_NEWUSER);
  if (child < 0) throw namespace_error();
  if (child == 0) ::_exit(::pause());
  const auto end_child = [child] {
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
  };
  const OnFailure undo(end_child);
  const Fd process = open_at(AT_FDCWD, fmt::format("/proc/{}", child), O_PATH);
  for (const char* file : {"uid_map", "gid_map"}) {
    write_control_at(process.get(), file, fmt::format("0 {} {}", kFirstHostId, kSandboxIds));
  }
  Fd id_map = open_at(process.get(), "ns/user", O_RDONLY);
  end_child();
  return id_map;
}

// The steps that a node takes before a sandbox has a process, one by one, to tell which of them fails.
bool try_mounts(const Config& config, bool has_store, std::vector<Finding>& findings) {
  const auto passes = [&](Finding finding) { return findings.emplace_back(std::move(finding)).is_met; };
  std::optional<image::Store> store;
  backend::CacheProcess no_cache({.data_dir = config.data_dir}, 0, nullptr);
  std::optional<backend::LayerMounts> mounts;
  std::optional<backend::LayerMounts::Lease> layer;
  std::string program;
  bool on_loop_device = false;

  const auto import = [&] {
    program = read_file_at(AT_FDCWD, sibling_program("dsec-spawner"));
    store.emplace(config.data_dir + "/images").import(kImage, "/", [&](tree::Sink& sink) {
      for (const char* name : {"dev", "proc", "sys"}) {
        sink.begin({.path = name, .kind = tree::Kind::directory, .mode = 0755});
      }
      sink.begin({.path = "program", .mode = 0755, .size = program.size()});
      sink.write(program);
    });
    return "a layer was imported";
  };
  const auto mount_layer = [&] {
    mounts.emplace(config.data_dir + "/mounts", make_id_map(), config.loop_devices, no_cache);
    const std::string file =
        layer.emplace(*mounts, backend::Origin{store->stack({kImage})}).lowerdir() + "/program";
    struct stat status{};
    check(::stat(file.c_str(), &status), "look at a layer");
    if (status.st_uid != kFirstHostId) throw Error(Code::missing_feature, "a layer's owners are not mapped");
    if (read_file_at(AT_FDCWD, file) != program) throw Error(Code::internal, "a layer reads back wrong");
    on_loop_device = major(status.st_dev) == LOOP_MAJOR;
    return on_loop_device ? "EROFS on loop devices, idmapped" : "EROFS from its files, idmapped";
  };
  const auto mount_disk = [&] {
    const Fd disk = ensure_directory_at(AT_FDCWD, config.data_dir + "/disk", 0700);
    const Fd root = backend::mount_root(layer->lowerdir(), disk.get());
    write_all(open_at(root.get(), "file", O_WRONLY | O_CREAT, 0600).get(), "text");
    return "an overlay took a write";
  };

  if (!passes(examine("programs", "install dsec again", find_programs))) return false;
  if (!passes(examine("import", "free some space, or choose another --data-dir", import))) return false;
  if (!passes(examine("layer mount", kSeeKernelLog, mount_layer))) {
    Finding& failure = findings.back();
    if (failure.detail.find("loop") != std::string::npos) {
      failure.remedy = exists_at(AT_FDCWD, "/dev/loop-control") ? weigh_loop_devices().remedy : "";
      if (failure.remedy.empty()) failure.remedy = modprobe_command("loop");
    }
    return false;
  }
  if (on_loop_device) findings.push_back(weigh_loop_devices());
  if (!passes(examine("writable disk", "choose a --data-dir on ext4, XFS or Btrfs", mount_disk)))
    return false;
  findings.push_back(examine("on demand", modprobe_command("fuse"), [&] {
    try_cache(config, store->stack({kImage})->volumes.at(0), make_id_map().get(), "program", program);
    return "a layer was read through FUSE";
  }));
  if (findings.back().detail.find("loop") != std::string::npos)
    findings.back().remedy = modprobe_command("loop");
  if (!has_store) findings.back().is_met = true;  // Then a lack is only a warning.
  return true;
}

std::string run_in_sandbox(const TrialNode& node, const Trial& trial) {
  std::vector<std::string> words{"run", kImage, "--", "/program", "probe", trial.probe};
  if (*trial.flag != '\0') words.insert(words.begin() + 1, trial.flag);
  const auto [exit_code, last_line] = node.call(words);
  // Where the data directory is in memory, the kernel has no cache to drop, and kills.
  const bool killed_for_memory = exit_code == 128 + SIGKILL && trial.probe == std::string_view("memory");
  if (exit_code == 0 || killed_for_memory) return trial.success;
  throw Error(Code::missing_feature, last_line.empty() ? fmt::format("exit code {}", exit_code) : last_line);
}

void try_sandboxes(const Config& config, uint64_t sandboxes, std::vector<Finding>& findings) {
  std::optional<TrialNode> node;
  findings.push_back(examine("node", kSeeKernelLog, [&] {
    node.emplace(config);
    return "one started, with its cgroups";
  }));
  if (!node) {
    Finding& failure = findings.back();
    if (!config.cgroup_parent.empty() && failure.detail.find("cgroup") != std::string::npos) {
      failure.remedy =
          fmt::format("correct cgroup_parent = {} in the config, or remove it to have the default",
                      quote(config.cgroup_parent));
    }
    return;
  }
  for (const Trial& trial : sandbox_trials()) {
    findings.push_back(examine(trial.name, trial.remedy, [&] { return run_in_sandbox(*node, trial); }));
    if (trial.is_optional) findings.back().is_met = true;
    if (findings.back().name == "sandbox" && !findings.back().is_met) break;
  }
  findings.push_back(weigh_cgroup_tasks(node->pids_cgroup(), sandboxes));
}

}  // namespace

std::vector<Finding> run_trials(const Config& config, uint64_t sandboxes) {
  std::filesystem::path parent = config.data_dir;
  while (!exists_at(AT_FDCWD, parent)) parent = parent.parent_path();
  // Nothing else of the real node's: its ports, tokens and certificates are not for a trial.
  Config trial;
  trial.data_dir = parent / (".dsec-doctor-" + random_hex(4));
  trial.cgroup_parent = config.cgroup_parent;
  trial.loop_devices = config.loop_devices;
  trial.network.proxy = "";

  backend::enter_private_mounts();
  if (::mkdir(trial.data_dir.c_str(), 0700) < 0) {
    return {
        {"import", false, system_error("write in " + parent.string()).what(), "choose another --data-dir"}};
  }
  const auto unmount = [&] {
    check(::chdir("/"), "leave the mounts");
    while (::umount2((trial.data_dir + "/mounts").c_str(), MNT_DETACH) == 0) continue;
  };
  const auto remove = [&] {
    unmount();
    remove_tree_at(AT_FDCWD, trial.data_dir);
  };
  const OnFailure undo(remove);
  std::vector<Finding> findings;
  if (try_mounts(trial, !config.store.url.empty(), findings)) {
    unmount();
    try_sandboxes(trial, sandboxes, findings);
  }
  remove();
  return findings;
}

}  // namespace dsec::daemon
