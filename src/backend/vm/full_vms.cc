#include "backend/vm/full_vms.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/container/host_memory.h"
#include "backend/vm/full_vm.h"
#include "backend/vm/guest_call.h"
#include "backend/vm/hardware.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/text.h"
#include "cache/reliance.h"
#include "image/contents.h"
#include "image/reference.h"
#include "image/snapshots.h"
#include "tree/holes.h"
#include "vm/conversion.h"
#include "vm/tool.h"

namespace dsec::backend {
namespace {

// A raw disk is mostly zeros.
void receive_sparsely(const Backend::Reader& read, int file) {
  std::string buffer(256 * kKiB, '\0');
  off_t size = 0;
  while (const size_t count = read(buffer)) {
    const std::string_view piece(buffer.data(), count);
    size += std::ssize(piece);
    if (static_cast<uint64_t>(size) > vm::kLargestDiskBytes)
      throw Error(Code::limit_exceeded,
                  "a disk has at most " + std::to_string(vm::kLargestDiskBytes / kGiB) + " GiB");
    tree::all_zeros(piece) ? void(check(::lseek(file, size, SEEK_SET), "seek in a disk"))
                           : write_all(file, piece);
  }
  check(::ftruncate(file, size), "size a disk");
}

// Well before the node would hold a sandbox back for it.
bool lacks_memory_for_spares(const Cgroups& cgroups) try {
  return std::ranges::any_of(cgroups.host_memory().bounds,
                             [](const MemoryBound& bound) { return bound.available < bound.capacity / 4; });
} catch (const Error&) {
  return true;
}

}  // namespace

FullVms::FullVms(Launcher& launcher)
    : launcher_(launcher),
      spares_(launcher.settings.ahead_mb * kMiB,
              {[&](const SandboxParts& spare) {
                 return launcher.host.cgroups.memory(spare.group).breakdown().anonymous;
               },
               [&](const SandboxParts& spare) {
                 try {
                   launcher.means.remove(spare.id);
                 } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the node's next start removes it.
                 }
               },
               [&] { return lacks_memory_for_spares(launcher.host.cgroups); }}) {}

image::Image FullVms::import_disk(const std::string& name, const Backend::Reader& read,
                                  const image::Maker& maker) {
  image::name_for_new_image(name);
  if (!exists_at(AT_FDCWD, vm::kImageTool))
    throw Error(Code::missing_feature, std::string("to import a disk, the node needs ") + vm::kImageTool +
                                           ", of the package qemu-utils");
  image::Store& store = launcher_.host.images;
  std::vector<Fd> files;
  for (const mode_t mode : {0444, 0666})  // qemu-img opens them again, as another user.
    check(::fchmod(files.emplace_back(store.make_scratch_file()).get(), mode), "open a file to all users");
  receive_sparsely(maker.bounded_disk(read), files[0].get());
  files[0] = open_at(AT_FDCWD, path_of_fd(files[0].get()), O_RDONLY);

  SandboxParts parts = launcher_.means.begin_parts("import-" + random_hex(8), {});
  const OnFailure undo([&] { launcher_.means.remove(parts.id); });
  const std::string size =
      launcher_.launch(parts, {{.ram_bytes = kGiB}, vm::Purpose::conversion}, files, [](int) {});
  end_container(parts.pidfd.get());
  launcher_.means.remove(parts.id);
  files[0].reset();

  const image::DiskManifest manifest{.bytes = parse_number<uint64_t>(size).value()};
  const std::vector layers{image::keep_disk_file(store, 0, files[1].get()),
                           store.keep(*store.stage("/", std::bind_front(image::send_manifest, manifest)))};
  return store.assemble(name, layers, image::heritage_of_disk(manifest), maker);
}

void FullVms::choose_display(Design& design) const {
  std::string& display = design.hardware.display;
  vm::Computer& computer = design.plan.computer;
  computer.has_vga = display == "vga";
  if (display == "virtio_3d" || (display == "virtio" && !has_3d_failed_))
    computer.render_node = find_render_node(launcher_.settings);
  if (display == "virtio_3d" && computer.render_node.empty())
    throw Error(Code::missing_feature, "this node has no render node, and so no 3D");
  if (!computer.has_vga) display = computer.render_node.empty() ? "virtio_2d" : "virtio_3d";
}

FullVms::Design FullVms::design(const Origin& origin, const Limits& limits) {
  const VmSettings& settings = launcher_.settings;
  const ComputerSpec& asked = limits.computer.value();
  const auto disk = launcher_.host.disks.read(*origin.stack);
  Design design{.plan = launcher_.begin_plan(limits),
                .disk_bytes = std::min(disk->manifest.bytes, vm::kLargestDiskBytes)};
  vm::Plan& plan = design.plan;
  const image::Hardware& hardware = design.hardware =
      settle_hardware(asked, disk->manifest, plan.cores, describe_processor(settings, plan.uses_kvm));
  if (disk->manifest.states > vm::kMostBaseStates)
    throw Error(Code::invalid_image, "the disk's image has too many states");
  if (!hardware.agent && origin.given_images() > 1)
    throw Error(Code::invalid_argument,
                "a workspace or toolkit is copied in by the agent, and this VM has none");
  plan.cores = hardware.cores;
  plan.ram_bytes = hardware.memory_mb * kMiB;
  if (plan.ram_bytes > host_memory_bytes())
    throw Error(Code::limit_exceeded,
                "memory_limit_mb is the guest's memory, and the node has less than that");
  plan.computer = {.disks = static_cast<uint32_t>(disk->manifest.disks),
                   .processor = settings.processor,
                   .has_sata = hardware.disk_bus == "sata",
                   .has_e1000 = hardware.network_card == "e1000",
                   .screen_width = static_cast<uint32_t>(hardware.screen_width),
                   .screen_height = static_cast<uint32_t>(hardware.screen_height),
                   .has_agent = hardware.agent,
                   .awaits_boot = asked.wait_for_boot || origin.given_images() > 1 || origin.snapshot,
                   .boot_patience_us = microseconds_in(asked.boot_timeout)};
  choose_display(design);
  if (hardware.firmware == "uefi") {
    std::tie(plan.computer.uefi_code, plan.computer.uefi_variables) = find_uefi(settings);
    if (plan.computer.uefi_code.empty())
      throw Error(Code::missing_feature,
                  "UEFI needs the package ovmf, under /usr; it is not in " + quote(settings.uefi));
  }
  for (const image::DiskFile& file :
       std::span(disk->files).first(asked.cold_boot ? plan.computer.disks : disk->files.size())) {
    plan.pieces.push_back({.bytes = file.bytes});
    design.files.push_back(file.place);
  }
  return design;
}

void FullVms::launch(SandboxParts& parts, const Design& design, vm::Purpose purpose) const {
  const OnFailure undo([&] { launcher_.means.remove(parts.id); });
  const std::vector<Fd> files = launcher_.open_pieces(design.files, parts, design.plan.computer.disks);
  launcher_.launch(parts, {design.plan, purpose}, files, [&](int machine) {
    const Fd file = open_at(machine, vm::kDisks[0] + std::string(".0"), O_WRONLY | O_CREAT | O_EXCL, 0444);
    check(::fchmod(file.get(), 0444), "open a file to all users");
    check(::ftruncate(file.get(), static_cast<off_t>(design.disk_bytes)), "size a disk");
    parts.note(kHardwareFile, image::encode(design.hardware));
  });
}

SandboxParts FullVms::make_spare(const Design& design, const Limits& limits) const {
  SandboxParts spare = launcher_.means.begin_parts("spare-" + random_hex(8), limits);
  launch(spare, design, vm::Purpose::spare);
  return spare;
}

// A cgroup can't be renamed, so the sandbox keeps the spare's.
bool FullVms::claim_spare(SandboxParts& parts, const Design& design, const Origin& origin) {
  const std::string kind = origin.stack->contents[0]->key + wire::encode(design.plan) +
                           (parts.limits.cpu_class == CpuClass::latency_sensitive ? "apart" : "");
  std::optional<SandboxParts> spare = spares_.take(
      kind, origin.stack->images[0].digest,
      [this, design, limits = parts.limits, held = origin.stack] { return make_spare(design, limits); });
  if (!spare) return false;
  try {
    if (spare->reliance && spare->reliance->is_broken())
      throw Error(Code::sandbox_lost, "its cache has died");
    spare->limits = parts.limits;
    launcher_.limit_cpu(*spare, design.plan);
    GuestCall(try_connect_unix(spare->home + "/" + kAgentSocket), wire::Type::claim).receive();
    spare->note(kGroupFile, spare->group);
    if (parts.snapshot) spare->note(kSnapshotFile, parts.snapshot->id);
    check(::rename(spare->home.c_str(), parts.home.c_str()), "take a spare over");
  } catch (const Error&) {
    launcher_.means.remove(spare->id);
    return false;
  }
  parts.group = spare->group;
  parts.pidfd = std::move(spare->pidfd);
  parts.reliance = spare->reliance;
  parts.holds = spare->holds;
  return true;
}

std::string_view FullVms::start_anew(SandboxParts& parts, const Origin& origin) {
  Design wanted = design(origin, parts.limits);
  const bool is_restored = wanted.plan.pieces.size() > wanted.plan.computer.disks;
  if (is_restored && claim_spare(parts, wanted, origin)) return "ahead";
  try {
    launch(parts, wanted, vm::Purpose::sandbox);
  } catch (const Error& error) {
    if (error.code() != Code::internal || wanted.plan.computer.render_node.empty()) throw;
    if (parts.limits.computer.value().display == "virtio_3d")
      throw Error(Code::missing_feature, error.what()).within("QEMU can't start with the node's render node");
    // Many a one, such as a compute card's, has no OpenGL behind it.
    wanted.plan.computer.render_node.clear();
    wanted.hardware.display = "virtio_2d";
    launch(parts, wanted, vm::Purpose::sandbox);
    has_3d_failed_ = true;
  }
  return is_restored ? "snapshot" : "boot";
}

std::unique_ptr<Instance> FullVms::start(SandboxParts parts, const Origin& origin) {
  const OnFailure undo([this, id = parts.id] { launcher_.means.remove(id); });
  std::string_view started_by = "fork";
  if (origin.capture) {
    launcher_.launch_fork(parts, *origin.capture);
    parts.note(kHardwareFile, image::encode(origin.capture->hardware));
  } else {
    started_by = start_anew(parts, origin);
  }
  return make_full_vm(launcher_.host, std::move(parts), origin, started_by);
}

void FullVms::release_removed_images() {
  spares_.forget_if([this](const std::string& digest) {
    try {
      return launcher_.host.images.find(digest).name.empty();
    } catch (const Error& error) {
      return error.code() == Code::image_not_found;
    }
  });
}

}  // namespace dsec::backend
