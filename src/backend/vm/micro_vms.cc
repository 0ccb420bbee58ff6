#include "backend/vm/micro_vms.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backend/container/host_memory.h"
#include "backend/container/layer_mounts.h"
#include "backend/container/protection.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/text.h"
#include "image/snapshots.h"

namespace dsec::backend {
namespace {

constexpr size_t kKeptTemplates = 16;

// The guest's kernel leaves its own code out of MemTotal, and its 64 bytes for each page. It needs as many
// for the window's pages, and what those take beyond the smallest window's must not come out of the limit.
uint64_t ram_for(uint64_t limit, uint64_t window) {
  return (limit + 36 * kMiB + (limit + window - kGiB) / 64) / (2 * kMiB) * (2 * kMiB);
}

}  // namespace

MicroVms::MicroVms(Launcher& launcher, BlankDisks& blank_disks)
    : launcher_(launcher), blank_disks_(blank_disks), templates_(kKeptTemplates) {}

const GuestKernel& MicroVms::kernel() {
  const std::lock_guard lock(preparing_);
  if (!kernel_)
    kernel_.emplace(KernelFiles(launcher_.settings), launcher_.host.images, launcher_.host.captures.get());
  return *kernel_;
}

MicroVms::Design MicroVms::design(const Origin& origin, const Limits& limits) {
  vm::Plan plan = launcher_.begin_plan(limits);
  const GuestKernel& guest = kernel();
  const Protection protection = plan_protection(launcher_.host.images, *origin.stack, limits);
  const bool is_confined = !limits.protected_paths.empty();
  const auto stack =
      is_confined ? origin.stack : launcher_.host.images.stack_over(*origin.stack, guest.mount_points);
  std::vector<image::Volume> volumes = volumes_of(origin, *stack, protection.mask.get());
  volumes.insert(volumes.begin(), guest.modules->volumes.at(0));
  Window window(volumes);

  const uint64_t memory = std::min(limits.memory_bytes, host_memory_bytes());
  const VmSettings& settings = launcher_.settings;
  plan.ram_bytes = ram_for(memory, window.bytes);
  plan.window_bytes = window.bytes;
  plan.pieces = std::move(window.pieces);
  plan.boot = {.has_dax = settings.layers == "pmem",
               .modules = window.volumes[0],
               .reclaim_after_us = settings.reclaim ? microseconds_in(settings.reclaim_after) : 0};
  plan.start = {.volumes = {window.volumes.begin() + 1, window.volumes.end()},
                .shm_bytes = std::min(limits.shm_bytes(), memory),
                .processes = limits.processes,
                .is_confined = is_confined,
                .pinned = protection.pinned,
                .read_only = protection.read_only};
  return {std::move(plan),
          limits.disk_bytes.value_or(kUnlimitedDiskBytes),
          std::move(window.files),
          {stack, protection.mask}};
}

void MicroVms::furnish_for_boot(int machine, uint64_t disk_bytes) {
  for (const char* file : {vm::kKernelFile, vm::kInitramfsFile})
    link_file(launcher_.host.captures.get(), file, machine);
  for (const std::string disk : vm::kDisks) {
    const Fd blank = open_at(machine, disk + ".0", O_WRONLY | O_CREAT | O_EXCL, 0444);
    check(::fchmod(blank.get(), 0444), "open a file to all users");
    blank_disks_.write(blank.get(), disk_bytes);
  }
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

  SandboxParts parts = launcher_.means.begin_parts("template-" + random_hex(8), {});
  const OnFailure undo([&] { launcher_.means.remove(parts.id); });
  launcher_.launch(parts, {design.plan, vm::Purpose::as_template}, launcher_.open_pieces(design.files, parts),
                   [&](int machine) { furnish_for_boot(machine, design.disk_bytes); });
  end_container(parts.pidfd.get());
  const Fd machine = open_at(AT_FDCWD, parts.home + "/" + kMachineDirectory, O_PATH | O_DIRECTORY);
  auto made = std::make_shared<const Capture>(launcher_.host.captures.get(), machine.get(), true);
  launcher_.means.remove(parts.id);
  const std::lock_guard lock(finding_);
  templates_.insert(shape, made);
  return made;
}

void MicroVms::warm_up(const Origin& origin, const Limits& limits) {
  if (!origin.capture && launcher_.settings.templates) template_for(design(origin, limits));
}

std::unique_ptr<Instance> MicroVms::start(SandboxParts parts, const Origin& origin) {
  const std::string id = parts.id;
  const OnFailure undo([&] { launcher_.means.remove(id); });
  if (origin.capture) {
    launcher_.launch_fork(parts, *origin.capture);
  } else {
    const Design wanted = design(origin, parts.limits);
    parts.holds = wanted.holds;
    const auto base = launcher_.settings.templates ? template_for(wanted) : nullptr;
    launcher_.launch(parts, {wanted.plan}, launcher_.open_pieces(wanted.files, parts), [&](int machine) {
      base ? base->link_into(machine) : furnish_for_boot(machine, wanted.disk_bytes);
    });
  }
  return std::make_unique<VmInstance>(launcher_.host, std::move(parts), origin);
}

}  // namespace dsec::backend
