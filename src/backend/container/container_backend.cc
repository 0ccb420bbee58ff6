#include "backend/container/container_backend.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "backend/container/cache_process.h"
#include "backend/container/cgroups.h"
#include "backend/container/container.h"
#include "backend/container/core_scheduling.h"
#include "backend/container/disk.h"
#include "backend/container/host_memory.h"
#include "backend/container/layer_mounts.h"
#include "backend/container/protection.h"
#include "backend/container/root_fs.h"
#include "backend/container/spawner_process.h"
#include "backend/fncall/container_lane.h"
#include "backend/vm/full_vm.h"
#include "backend/vm/full_vms.h"
#include "backend/vm/guest_parcel.h"
#include "backend/vm/micro_vms.h"
#include "base/error.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/text.h"
#include "cache/reliance.h"
#include "gpu/driver_layer.h"
#include "image/snapshots.h"

namespace dsec::backend {
namespace {

// A sandbox's directory is made first and removed last, so it stands for all else that it has on the
// host. It holds the writable disk, kept output and the agent's socket, and no sandbox can see it.
class ContainerBackend : public Backend {
 public:
  ContainerBackend(image::Store& images, const ContainerOptions& options);
  ~ContainerBackend() override;

  Origin origin_of(const std::vector<std::string>& images) override;
  Origin origin_of(const image::Stack& images) override {
    return {images_.stack_over(images, system_image_)};
  }
  void warm_up(const Origin& origin, const Limits& limits) override {
    image::require_fitting_images(*origin.stack, limits.computer.has_value());
    limits.computer ? void(disks_.read(*origin.stack)) : micro_vms_.warm_up(origin, limits);
  }
  boost::json::object save_guest(const Origin& origin, store::ParcelFiles& parcel) override {
    return save_capture(*origin.capture, *origin.stack, parcel);
  }
  std::shared_ptr<const Capture> fetch_guest(const boost::json::object& saved, const image::Stack& stack,
                                             const store::ParcelFiles& parcel) override {
    return fetch_capture(launcher_, saved, stack, parcel);
  }
  image::Image import_disk(const std::string& name, const Reader& read, const image::Maker& maker) override {
    return full_vms_.import_disk(name, read, maker);
  }
  std::unique_ptr<Instance> start(const std::string& id, const Origin& origin, const Limits& limits) override;
  std::unique_ptr<Lane> make_lane(LaneSpec spec) override;
  MountedTree mount_tree(const image::Stack& images) override;
  std::unique_ptr<Instance> adopt(const std::string& id, const std::vector<std::string>& images,
                                  const Limits& limits) override;
  void remove(const std::string& id) override;
  std::vector<std::string> ids() const override { return names_in(sandboxes_.get()); }
  HostMemory measure_memory() const override { return cgroups_.host_memory(); }
  void place_helper(int pid) override { cgroups_.place_helper(pid); }
  void release_removed_images() override {
    full_vms_.release_removed_images();
    layers_.trim();
  }
  const cache::Counters* cache_counters() const override { return cache_.counters(); }
  uint64_t bytes_in_cache(const store::Pack& pack) const override { return cache_.bytes_of(pack); }

 private:
  SandboxParts begin_parts(const std::string& id, const Limits& limits) const {
    return {.id = id, .group = id, .home = home_of(id), .limits = limits};
  }
  std::vector<Fd> furnish(const SandboxParts& parts, const ContainerParts& own);
  Fd mount_images(const Origin& origin, const Limits& limits);
  std::string group_of(const std::string& id) const;
  Fd find_agent(const std::string& id) const;
  std::shared_ptr<const image::Stack> with_gpu_driver(const image::Stack& stack);

  // Short whatever the data directory is called, as a socket's path must be.
  std::string home_of(const std::string& id) const { return path_of_fd(sandboxes_.get()) + "/" + id; }

  image::Store& images_;
  bool allows_nesting_;
  std::string system_image_;
  gpu::Driver gpu_driver_;
  std::mutex importing_driver_;
  std::string driver_image_;
  Fd sandboxes_;
  Cgroups cgroups_;
  SpawnerProcess spawner_{cgroups_};
  SpawnerProcess nesting_spawner_{cgroups_, true};
  CacheProcess cache_;
  LayerMounts layers_;
  BlankDisks blank_disks_;
  ContainerHost host_{cgroups_, CoreMap(spawner_.cores()), read_file_at(AT_FDCWD, "/proc/cpuinfo"),
                      host_memory_bytes()};
  DiskReader disks_{images_};
  Launcher launcher_;
  MicroVms micro_vms_{launcher_, blank_disks_};
  FullVms full_vms_{launcher_};
};

ContainerBackend::ContainerBackend(image::Store& images, const ContainerOptions& options)
    : images_(images),
      allows_nesting_(options.allows_nesting),
      system_image_(images.import_internal(write_system_files).digest),
      gpu_driver_(options.gpu_driver),
      sandboxes_(ensure_directory_at(AT_FDCWD, options.data_dir + "/sandboxes", 0700)),
      cgroups_({.links = ensure_directory_at(AT_FDCWD, options.data_dir + "/cgroups", 0700),
                .name = "dsec-" + options.node_id,
                .parent = options.cgroup_parent}),
      cache_({options.data_dir, options.data_dir + "/mounts", 0, options.store}, options.cache_bytes,
             [this](pid_t pid) { cgroups_.place_helper(pid); }),
      layers_(options.data_dir + "/mounts", spawner_.id_map(), options.force_loop_devices, cache_),
      launcher_(options.vm,
                {spawner_, cache_, std::bind_front(&ContainerBackend::begin_parts, this),
                 std::bind_front(&ContainerBackend::remove, this)},
                {cgroups_, images_, disks_, ensure_directory_at(AT_FDCWD, options.data_dir + "/vm", 0700),
                 std::bind_front(&ContainerBackend::mount_images, this)}) {
  try {
    cgroups_.remove_all(kLanePrefix);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next start tries again.
  }
  try {
    if (!options.store.url.empty()) cache_.current();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): each sandbox tries again, and is told.
  }
}

ContainerBackend::~ContainerBackend() {
  full_vms_.discard_spares();
  try {
    if (ids().empty()) cache_.expect_end();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it ends by itself.
  }
}

Origin ContainerBackend::origin_of(const std::vector<std::string>& images) {
  std::vector<std::string> all = images;
  all.push_back(system_image_);
  return {images_.stack(all)};
}

// The driver is hundreds of megabytes, so it is copied only when it is first needed.
std::shared_ptr<const image::Stack> ContainerBackend::with_gpu_driver(const image::Stack& stack) {
  const std::lock_guard lock(importing_driver_);
  try {
    if (driver_image_.empty()) {
      driver_image_ =
          images_.import_internal([&](tree::Sink& sink) { gpu::write_driver_layer(gpu_driver_, sink); })
              .digest;
    }
  } catch (const Error& error) {
    if (error.fault() == Fault::platform) throw;
    throw Error(Code::missing_feature, error.what())
        .within("the GPU driver has changed since the node's start");
  }
  return images_.stack_over(stack, driver_image_);
}

std::unique_ptr<Lane> ContainerBackend::make_lane(LaneSpec spec) {
  const auto mount = [this, images = spec.images, has_gpu = spec.has_gpu] {
    const Origin origin = origin_of(*images);
    image::require_fitting_images(*origin.stack, false);
    return std::make_unique<LayerMounts::Lease>(layers_, origin, nullptr,
                                                has_gpu ? with_gpu_driver(*origin.stack) : nullptr);
  };
  return make_container_lane({cgroups_, spawner_, host_.memory_bytes, mount}, std::move(spec));
}

MountedTree ContainerBackend::mount_tree(const image::Stack& images) {
  image::require_fitting_images(images, false);
  const auto lease = std::make_shared<LayerMounts::Lease>(layers_, origin_of(images));
  return {mount_read_only_root(lease->lowerdir()), spawner_.id_map(), lease->begin_reading(), lease};
}

Fd ContainerBackend::mount_images(const Origin& origin, const Limits& limits) {
  const LayerMounts::Lease lease(layers_, origin, plan_protection(images_, *origin.stack, limits).mask);
  return mount_read_only_root(lease.lowerdir_of_images());
}

// The descriptors of a spawner::Request.
std::vector<Fd> ContainerBackend::furnish(const SandboxParts& parts, const ContainerParts& own) {
  const Limits& limits = parts.limits;
  const Fd home = parts.make_home();
  const Fd limited =
      limits.disk_bytes ? make_limited_disk(home.get(), *limits.disk_bytes, blank_disks_) : Fd();
  std::vector<Fd> fds;
  fds.push_back(mount_root(own.layers->lowerdir(), limited ? limited.get() : home.get()));
  fds.push_back(mount_dev(limits.shm_bytes()));
  if (limits.gpu != nullptr) add_devices(fds.back().get(), limits.gpu->nodes);
  own.caretaker->write_size_files(fds.back().get());
  fds.push_back(bind_unix(parts.home + "/" + kAgentSocket));
  fds.push_back(open_at(home.get(), "output", O_RDWR | O_CREAT | O_NOATIME, 0600));
  for (Fd& fd : cgroups_.create(parts.id, limits)) fds.push_back(std::move(fd));
  return fds;
}

std::unique_ptr<Instance> ContainerBackend::start(const std::string& id, const Origin& origin,
                                                  const Limits& limits) {
  if (limits.nests && !allows_nesting_)
    throw Error(Code::unsupported, "this node's config has [container] nested_namespaces = false");
  SandboxParts parts = begin_parts(id, limits);
  parts.snapshot = origin.snapshot;
  image::require_fitting_images(*origin.stack, limits.computer.has_value());
  if (limits.computer) return full_vms_.start(std::move(parts), origin);
  if (limits.has_own_kernel) return micro_vms_.start(std::move(parts), origin);
  ContainerParts own{std::make_unique<Caretaker>(host_, id, limits)};
  const Protection protection = plan_protection(images_, *origin.stack, limits);
  own.layers = std::make_unique<LayerMounts::Lease>(
      layers_, origin, protection.mask, limits.gpu != nullptr ? with_gpu_driver(*origin.stack) : nullptr);
  parts.reliance = own.layers->begin_reading();
  const OnFailure undo([&] { remove(id); });
  SpawnerProcess& spawner = limits.nests ? nesting_spawner_ : spawner_;
  parts.pidfd = spawner.start({cgroups_.is_v1(), protection.pinned, protection.read_only, limits.nests},
                              [&] { return furnish(parts, own); });
  own.caretaker->take_new(parts.pidfd.get());
  if (limits.cpu_class == CpuClass::latency_sensitive) keep_off_shared_cores(pid_of(parts.pidfd.get()));
  return make_container(cgroups_, std::move(parts), std::move(own));
}

// The agent's pidfd, or nothing if it is not running.
Fd ContainerBackend::find_agent(const std::string& id) const {
  const Fd socket = try_connect_unix(home_of(id) + "/" + kAgentSocket);
  if (!socket && (errno == ECONNREFUSED || errno == ENOENT)) return {};
  if (!socket) throw system_error("reach the agent of " + id);
  ucred peer{};
  socklen_t size = sizeof peer;
  check(::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "identify the agent of " + id);
  Fd pidfd = try_open_pidfd(peer.pid);
  if (!pidfd && errno != ESRCH) throw system_error("hold the agent of " + id);
  // While the connection stands the agent lives, so the number was still its own.
  return wait_readable(socket.get(), {}) ? Fd() : std::move(pidfd);
}

std::unique_ptr<Instance> ContainerBackend::adopt(const std::string& id,
                                                  const std::vector<std::string>& images,
                                                  const Limits& limits) {
  SandboxParts parts = begin_parts(id, limits);
  parts.group = group_of(id);
  parts.pidfd = find_agent(id);
  if (!parts.pidfd && !read_ending(parts.home)) return nullptr;
  if (const std::string file = id + "/" + kRelianceFile; exists_at(sandboxes_.get(), file)) {
    parts.reliance = std::make_shared<cache::Reliance>(cache_.ledger(), read_file_at(sandboxes_.get(), file));
  }
  if (const std::string file = id + "/" + kSnapshotFile; exists_at(sandboxes_.get(), file))
    parts.snapshot = images_.snapshots().open(read_file_at(sandboxes_.get(), file));
  parts.find_origin = [this, images, snapshot = parts.snapshot] {
    return Origin{origin_of(images).stack, snapshot};
  };
  ContainerParts own;
  std::optional<Origin> origin;
  try {
    origin = parts.find_origin();
    if (!limits.has_own_kernel) {
      own.layers = std::make_unique<LayerMounts::Lease>(
          layers_, *origin, plan_protection(images_, *origin->stack, limits).mask);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its own mounts or files keep even a removed image
                            // alive.
  }
  parts.holds = images_.keep_holds(images);
  if (limits.computer) return make_full_vm(launcher_.host, std::move(parts), std::move(origin), {});
  if (limits.has_own_kernel)
    return std::make_unique<VmInstance>(launcher_.host, std::move(parts), std::move(origin));
  own.caretaker = std::make_unique<Caretaker>(host_, id, limits);
  own.caretaker->take_adopted(parts.pidfd.get());
  return make_container(cgroups_, std::move(parts), std::move(own));
}

std::string ContainerBackend::group_of(const std::string& id) const {
  const std::string file = id + "/" + kGroupFile;
  const std::string group = exists_at(sandboxes_.get(), file) ? read_file_at(sandboxes_.get(), file) : "";
  return group.empty() ? id : group;
}

void ContainerBackend::remove(const std::string& id) {
  const std::string group = group_of(id);
  if (cgroups_.is_frozen(group)) {
    cgroups_.kill_commands(group);
    cgroups_.thaw(group);
  }
  if (const Fd pidfd = find_agent(id)) {
    cgroups_.kill_commands(group);
    end_container(pidfd.get());
  }
  cgroups_.remove(group);
  drop_limited_disk(home_of(id));
  remove_tree_at(sandboxes_.get(), id);
}

}  // namespace

std::unique_ptr<Backend> make_container_backend(image::Store& images, const ContainerOptions& options) {
  return std::make_unique<ContainerBackend>(images, options);
}

}  // namespace dsec::backend
