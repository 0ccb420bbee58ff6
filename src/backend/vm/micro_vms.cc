#include "backend/vm/micro_vms.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cmath>

#include "backend/container/core_scheduling.h"
#include "backend/container/host_memory.h"
#include "backend/container/layer_mounts.h"
#include "backend/container/protection.h"
#include "backend/container/root_fs.h"
#include "base/accounts.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/text.h"
#include "image/snapshots.h"
#include "net/ranges.h"

namespace dsec::backend {
namespace {

constexpr size_t kKeptTemplates = 16;
constexpr uint64_t kQemusOwnBytes = 384 * kMiB;  // At most, with its translated code and its buffers.
constexpr uint64_t kQemusThreads = 1024;
constexpr uint32_t kMostGuestCores = 255;
constexpr std::chrono::minutes kKeepersPatience(15);  // It gives up sooner itself.

// The guest's kernel leaves its own code out of MemTotal, and its 64 bytes for each page. It needs as many
// for the window's pages, and what those take beyond the smallest window's must not come out of the limit.
uint64_t ram_for(uint64_t limit, uint64_t window) {
  return (limit + 36 * kMiB + (limit + window - kGiB) / 64) / (2 * kMiB) * (2 * kMiB);
}

// A guest can't outgrow its memory, so this one only holds a QEMU that has gone wrong.
Limits limits_of_qemu(const vm::Plan& plan) {
  return {.memory_bytes = plan.ram_bytes + (plan.ram_bytes + plan.window_bytes) / 128 + kQemusOwnBytes,
          .processes = kQemusThreads};
}

Fd mount_programs() {
  Fd usr(
      check(::open_tree(AT_FDCWD, "/usr", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE), "clone /usr"));
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID,
                        .propagation = MS_PRIVATE};
  check(::mount_setattr(usr.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes),
        "restrict /usr");
  return usr;
}

Fd mount_machines_dev(bool with_kvm) {
  Fd dev = mount_dev(4 * kKiB);
  add_devices(dev.get(), {{"net/tun", makedev(10, 200)}});
  check(::fchmodat(dev.get(), "net", 0755, 0), "open a directory to all users");
  struct stat kvm{};
  if (with_kvm) check(::stat(kKvmDevice, &kvm), "look at /dev/kvm");
  if (with_kvm) add_devices(dev.get(), {{"kvm", kvm.st_rdev}});
  return dev;
}

}  // namespace

MicroVms::MicroVms(VmSettings settings, Means means, VmHost host)
    : settings_(std::move(settings)),
      means_(std::move(means)),
      host_(std::move(host)),
      templates_(kKeptTemplates) {
  for (const std::string& name : names_in(host_.captures.get())) remove_tree_at(host_.captures.get(), name);
}

const GuestKernel& MicroVms::kernel() {
  const std::lock_guard lock(preparing_);
  if (kernel_) return *kernel_;
  require_qemu(settings_);
  const KernelFiles files(settings_);
  uses_kvm_ = decide_on_kvm(settings_);
  return kernel_.emplace(files, means_.images, host_.captures.get());
}

MicroVms::Design MicroVms::design(const Origin& origin, const Limits& limits) {
  const GuestKernel& guest = kernel();
  const Protection protection = plan_protection(means_.images, *origin.stack, limits);
  const bool is_confined = !limits.protected_paths.empty();
  const auto stack = is_confined ? origin.stack : means_.images.stack_over(*origin.stack, guest.mount_points);
  std::vector<image::Volume> volumes = volumes_of(origin, *stack, protection.mask.get());
  volumes.insert(volumes.begin(), guest.modules->volumes.at(0));
  Window window(volumes);

  const uint64_t memory = std::min(limits.memory_bytes, host_memory_bytes());
  const auto cores =
      static_cast<uint64_t>(std::ceil(limits.cpu_cores.value_or(static_cast<double>(settings_.cores))));
  const auto microseconds = [](double seconds) { return static_cast<uint64_t>(seconds * 1e6); };
  return {
      .plan = {.qemu = settings_.qemu,
               .uses_kvm = uses_kvm_,
               .cores = static_cast<uint32_t>(
                   std::min({cores, means_.spawner.cores().size(), uint64_t{kMostGuestCores}})),
               .ram_bytes = ram_for(memory, window.bytes),
               .window_bytes = window.bytes,
               .pieces = std::move(window.pieces),
               .boot = {.has_dax = settings_.layers == "pmem",
                        .modules = window.volumes[0],
                        .reclaim_after_us = settings_.reclaim ? microseconds(settings_.reclaim_after) : 0},
               .start = {.volumes = {window.volumes.begin() + 1, window.volumes.end()},
                         .shm_bytes = std::min(limits.shm_bytes(), memory),
                         .processes = limits.processes,
                         .is_confined = is_confined,
                         .pinned = protection.pinned,
                         .read_only = protection.read_only},
               .gateway = net::kGatewayAddress,
               .has_disk_limit = limits.disk_bytes.has_value(),
               .patience_us = microseconds(settings_.patience)},
      .disk_bytes = limits.disk_bytes.value_or(kUnlimitedDiskBytes),
      .files = std::move(window.files),
      .holds = {stack, protection.mask}};
}

std::vector<Fd> MicroVms::open_layers(const Design& design, SandboxParts& parts) {
  std::vector<Fd> files;
  std::shared_ptr<const CacheProcess::Generation> generation;
  std::vector<std::string> packs;
  std::vector<cache::PackKey> on_demand;
  for (const image::BlobPlace& place : design.files) {
    const auto* const pack = std::get_if<store::Pack>(&place);
    if (pack == nullptr) {
      files.push_back(open_at(AT_FDCWD, std::get<std::string>(place), O_RDONLY));
      continue;
    }
    if (!generation) generation = means_.cache.current();
    std::shared_ptr<void> pin;
    Device device = means_.cache.open(*generation, *pack, pin, cache::kForGuest);
    parts.holds.push_back(std::move(pin));
    packs.push_back(pack->id);
    if (device.is_on_demand) on_demand.push_back(cache::key_of(pack->id));
    files.push_back(std::move(device.file));
  }
  if (generation) generation->note_start(packs);
  if (!on_demand.empty())
    parts.reliance =
        std::make_shared<cache::Reliance>(means_.cache.ledger(), generation->number, std::move(on_demand));
  return files;
}

void MicroVms::furnish_for_boot(int machine, uint64_t disk_bytes) {
  for (const char* file : {vm::kKernelFile, vm::kInitramfsFile})
    link_file(host_.captures.get(), file, machine);
  for (const std::string disk : vm::kDisks) {
    const Fd blank = open_at(machine, disk + ".0", O_WRONLY | O_CREAT | O_EXCL, 0444);
    check(::fchmod(blank.get(), 0444), "open a file to all users");
    means_.blank_disks.write(blank.get(), disk_bytes);
  }
}

void MicroVms::launch(SandboxParts& parts, const vm::Launch& launch, const std::vector<Fd>& layers,
                      const std::function<void(int)>& furnish) {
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

  const Cgroups& cgroups = host_.cgroups;
  Limits limits = limits_of_qemu(launch.plan);
  cgroups.make(parts.id);
  cgroups.set_limits(parts.id, limits);
  const std::vector<Fd> entrances = cgroups.open_entrances(parts.id);
  std::vector<int> numbers;
  for (const std::vector<Fd>* each : {&std::as_const(fds), &layers, &entrances})
    std::ranges::transform(*each, std::back_inserter(numbers), &Fd::get);

  const std::array jail{mount_programs(), mount_machines_dev(launch.plan.uses_kvm),
                        open_at(AT_FDCWD, sibling_program("dsec-vm"), O_RDONLY)};
  SpawnerProcess::Keeper keeper =
      means_.spawner.start_machine(std::array{jail[0].get(), jail[1].get(), jail[2].get()});
  const OnFailure undo([&] { end_container(keeper.pidfd.get()); });
  if (parts.limits.cpu_class == CpuClass::latency_sensitive)
    keep_off_shared_cores(pid_of(keeper.pidfd.get()));
  vm::send_bundle(keeper.socket.get(), wire::encode(launch), numbers);
  if (!wait_readable(keeper.socket.get(), kKeepersPatience))
    throw Error(Code::overloaded, "the microVM took too long to start");
  receive_frame(keeper.socket.get(), wire::Type::done);

  // Only now, since the start is the platform's work.
  limits.cpu_cores = parts.limits.cpu_cores;
  limits.cpu_class = parts.limits.cpu_class;
  cgroups.set_limits(parts.id, limits);
  cgroups.memory(parts.id).limit_swap(UINT64_MAX);
  parts.pidfd = std::move(keeper.pidfd);
}

std::shared_ptr<const Capture> MicroVms::template_for(const Design& wanted) {
  Design design{wanted.plan, wanted.disk_bytes, wanted.files};
  design.plan.start = {};
  const trunk::Extent modules = design.plan.boot.modules;
  std::erase_if(design.plan.pieces,
                [&](const trunk::Extent& piece) { return piece.offset >= modules.bytes; });
  design.files.resize(design.plan.pieces.size());

  const std::string shape = wire::encode(design.plan) + std::to_string(design.disk_bytes);
  const image::KeyedMutex::Lock once(booting_, shape);
  {
    const std::lock_guard lock(finding_);
    if (const auto* const known = templates_.find(shape); known != nullptr && (*known)->is_as_it_was())
      return *known;
    templates_.drop_if([&](const std::string& key, const auto& /*damaged*/) { return key == shape; });
  }

  SandboxParts parts = means_.begin_parts("template-" + random_hex(8), {});
  const OnFailure undo([&] { means_.remove(parts.id); });
  launch(parts, {design.plan, true}, open_layers(design, parts),
         [&](int machine) { furnish_for_boot(machine, design.disk_bytes); });
  end_container(parts.pidfd.get());
  const Fd machine = open_at(AT_FDCWD, parts.home + "/" + kMachineDirectory, O_PATH | O_DIRECTORY);
  auto made = std::make_shared<const Capture>(host_.captures.get(), machine.get(), true);
  means_.remove(parts.id);
  const std::lock_guard lock(finding_);
  templates_.insert(shape, made);
  return made;
}

void MicroVms::warm_up(const Origin& origin, const Limits& limits) {
  if (!origin.capture && settings_.templates) template_for(design(origin, limits));
}

std::unique_ptr<Instance> MicroVms::start(SandboxParts parts, const Origin& origin) {
  const std::string id = parts.id;
  const OnFailure undo([&] { means_.remove(id); });
  if (const Capture* const source = origin.capture.get()) {
    const vm::Plan& plan = source->plan;
    if (plan.uses_kvm && !decide_on_kvm(settings_))
      throw Error(Code::missing_feature, "it was started under KVM, which the node no longer uses");
    parts.reliance = source->reliance;
    launch(parts, {plan}, source->piece_files, [&](int machine) { source->link_into(machine); });
    return make_micro_vm(host_, std::move(parts), origin);
  }
  const Design wanted = design(origin, parts.limits);
  parts.holds = wanted.holds;
  const auto base = settings_.templates ? template_for(wanted) : nullptr;
  const std::vector<Fd> layers = open_layers(wanted, parts);
  try {
    launch(parts, {wanted.plan}, layers, [&](int machine) {
      base ? base->link_into(machine) : furnish_for_boot(machine, wanted.disk_bytes);
    });
  } catch (const Error&) {
    const auto failure =
        parts.reliance ? parts.reliance->failure_in({{}, cache::Clock::now()}) : std::nullopt;
    if (failure) throw Error(*failure);
    throw;
  }
  return make_micro_vm(host_, std::move(parts), origin);
}

}  // namespace dsec::backend
