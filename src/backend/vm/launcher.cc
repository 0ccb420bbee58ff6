#include "backend/vm/launcher.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cmath>

#include "backend/container/core_scheduling.h"
#include "backend/container/root_fs.h"
#include "backend/vm/guest_kernel.h"
#include "base/accounts.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "cache/reliance.h"
#include "net/ranges.h"
#include "tree/path.h"

namespace dsec::backend {
namespace {

// At most, with its translated code and its buffers; and more for a screen.
constexpr uint64_t kQemusOwnBytes = 384 * kMiB;
constexpr uint64_t kScreensBytes = 640 * kMiB;
constexpr uint64_t kQemusThreads = 1024;
constexpr uint32_t kMostGuestCores = 255;
constexpr std::chrono::minutes kKeepersPatience(15);  // It gives up sooner itself.
constexpr std::chrono::hours kConversionsPatience(6);

// A guest can't outgrow its memory, so this one only holds a QEMU that has gone wrong.
Limits limits_of_qemu(const vm::Plan& plan) {
  return {.memory_bytes = plan.ram_bytes + (plan.ram_bytes + plan.window_bytes) / 128 + kQemusOwnBytes +
                          (plan.is_full() ? kScreensBytes : 0),
          .processes = kQemusThreads};
}

Fd clone_for_reading(const std::string& path) {
  Fd tree(check(::open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE),
                "clone " + path));
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID,
                        .propagation = MS_PRIVATE};
  check(::mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes),
        "restrict " + path);
  return tree;
}

Fd mount_machines_dev(const vm::Plan& plan) {
  Fd dev = mount_dev(4 * kKiB);
  const auto add = [&](const std::string& name, dev_t number) {
    add_devices(dev.get(), {{name, number}});
    if (const std::string parent(tree::parent_of(name)); !parent.empty())
      check(::fchmodat(dev.get(), parent.c_str(), 0755, 0), "open a directory to all users");
  };
  add("net/tun", makedev(10, 200));
  for (const std::string& path : {std::string(plan.uses_kvm ? kKvmDevice : ""), plan.computer.render_node}) {
    struct stat device{};
    if (path.empty()) continue;
    check(::stat(path.c_str(), &device), "look at " + path);
    add(path.substr(std::strlen("/dev/")), device.st_rdev);
  }
  return dev;
}

std::vector<Fd> make_jail(const vm::Plan& plan) {
  std::vector<Fd> fds;
  fds.push_back(clone_for_reading("/usr"));
  fds.push_back(mount_machines_dev(plan));
  fds.push_back(open_at(AT_FDCWD, sibling_program("dsec-vm"), O_RDONLY));
  // Mesa picks its driver by what that says of the render node.
  if (!plan.computer.render_node.empty()) fds.push_back(clone_for_reading("/sys"));
  return fds;
}

}  // namespace

Launcher::Launcher(VmSettings settings, Means means, VmHost host)
    : settings(std::move(settings)), means(std::move(means)), host(std::move(host)) {
  const int captures = this->host.captures.get();
  for (const std::string& name : names_in(captures)) remove_tree_at(captures, name);
}

vm::Plan Launcher::begin_plan(const Limits& limits) {
  const std::lock_guard lock(preparing_);
  if (!uses_kvm_) {
    require_qemu(settings);
    uses_kvm_ = decide_on_kvm(settings);
  }
  const auto cores =
      static_cast<uint64_t>(std::ceil(limits.cpu_cores.value_or(static_cast<double>(settings.cores))));
  return {.qemu = settings.qemu,
          .uses_kvm = *uses_kvm_,
          .cores = static_cast<uint32_t>(
              std::min({cores, means.spawner.cores().size(), uint64_t{kMostGuestCores}})),
          .start = {.processes = limits.processes},
          .gateway = net::kGatewayAddress,
          .has_disk_limit = limits.disk_bytes.has_value(),
          .patience_us = microseconds_in(settings.patience)};
}

std::vector<Fd> Launcher::open_pieces(const std::vector<image::BlobPlace>& places, SandboxParts& parts,
                                      size_t disks) const {
  std::vector<Fd> files;
  std::shared_ptr<const CacheProcess::Generation> generation;
  std::vector<std::string> packs;
  std::vector<cache::PackKey> on_demand;
  for (const image::BlobPlace& place : places) {
    const auto* const pack = std::get_if<store::Pack>(&place);
    if (pack == nullptr) {
      files.push_back(open_at(AT_FDCWD, std::get<std::string>(place), O_RDONLY));
      continue;
    }
    if (!generation) generation = means.cache.current();
    std::shared_ptr<void> pin;
    const bool is_disk = files.size() < disks;
    Device device =
        means.cache.open(*generation, *pack, pin, cache::kForGuest | (is_disk ? cache::kAsDisk : 0));
    parts.holds.push_back(std::move(pin));
    if (is_disk)
      ::posix_fadvise(device.file.get(), 0, 0, POSIX_FADV_RANDOM);  // The guest reads ahead itself.
    // A disk's trace is that of a boot, and a snapshot has all that in its memory.
    if (!is_disk || places.size() == disks) packs.push_back(pack->id);
    if (device.is_on_demand) on_demand.push_back(cache::key_of(pack->id));
    files.push_back(std::move(device.file));
  }
  if (generation) generation->note_start(packs);
  if (!on_demand.empty())
    parts.reliance =
        std::make_shared<cache::Reliance>(means.cache.ledger(), generation->number, std::move(on_demand));
  return files;
}

std::string Launcher::launch(SandboxParts& parts, const vm::Launch& launch, const std::vector<Fd>& pieces,
                             const Furnisher& furnish) const {
  const Fd home = parts.make_home();
  std::vector<Fd> fds(vm::kFirstPiece);
  fds[vm::kListener] = bind_unix(parts.home + "/" + kAgentSocket);
  fds[vm::kDirectory] = ensure_directory_at(home.get(), kMachineDirectory, 0700);
  fds[vm::kReportFile] = open_at(home.get(), kReportFile, O_WRONLY | O_CREAT, 0600);
  fds[vm::kEndingFile] = open_at(home.get(), kEndingFile, O_WRONLY | O_CREAT, 0600);
  ::fallocate(fds[vm::kEndingFile].get(), FALLOC_FL_KEEP_SIZE, 0, 4 * kKiB);  // The disk may be full by then.
  fds[vm::kMapper] = open_at(AT_FDCWD, sibling_program("dsec-mapper.so"), O_RDONLY);
  furnish(fds[vm::kDirectory].get());
  check(::fchownat(home.get(), kMachineDirectory, kFirstHostId, kFirstHostId, 0),
        "hand a directory to the keeper");

  host.cgroups.make(parts.group);
  host.cgroups.set_limits(parts.group, limits_of_qemu(launch.plan));
  const std::vector<Fd> entrances = host.cgroups.open_entrances(parts.group);
  std::vector<int> numbers;
  for (const std::vector<Fd>* each : {&std::as_const(fds), &pieces, &entrances})
    std::ranges::copy(vm::numbers_of(*each), std::back_inserter(numbers));

  SpawnerProcess::Keeper keeper = means.spawner.start_machine(vm::numbers_of(make_jail(launch.plan)));
  const OnFailure undo([&] { end_container(keeper.pidfd.get()); });
  if (parts.limits.cpu_class == CpuClass::latency_sensitive)
    keep_off_shared_cores(pid_of(keeper.pidfd.get()));
  vm::send_bundle(keeper.socket.get(), wire::encode(launch), numbers);
  if (!wait_readable(keeper.socket.get(),
                     launch.purpose == vm::Purpose::conversion ? kConversionsPatience : kKeepersPatience))
    throw Error(Code::overloaded, "QEMU took too long");
  std::string said;
  try {
    said = receive_frame(keeper.socket.get(), wire::Type::done).bytes;
  } catch (const Error&) {
    const auto failure =
        parts.reliance ? parts.reliance->failure_in({{}, cache::Clock::now()}) : std::nullopt;
    if (failure) throw Error(*failure);
    throw;
  }
  // Only now, since the start is the platform's work.
  if (launch.purpose == vm::Purpose::sandbox) limit_cpu(parts, launch.plan);
  parts.pidfd = std::move(keeper.pidfd);
  return said;
}

void Launcher::launch_fork(SandboxParts& parts, const Capture& source) const {
  if (source.plan.uses_kvm && !decide_on_kvm(settings))
    throw Error(Code::missing_feature, "it was started under KVM, which the node no longer uses");
  parts.reliance = source.reliance;
  launch(parts, {source.plan}, source.piece_files, [&](int machine) { source.link_into(machine); });
}

void Launcher::limit_cpu(const SandboxParts& parts, const vm::Plan& plan) const {
  Limits limits = limits_of_qemu(plan);
  limits.cpu_cores = parts.limits.cpu_cores;
  limits.cpu_class = parts.limits.cpu_class;
  host.cgroups.set_limits(parts.group, limits);
  host.cgroups.memory(parts.group).limit_swap(UINT64_MAX);
}

}  // namespace dsec::backend
