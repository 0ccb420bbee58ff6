#include "backend/container/container_backend.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>

#include "backend/container/cache_process.h"
#include "backend/container/cgroups.h"
#include "backend/container/core_scheduling.h"
#include "backend/container/layer_mounts.h"
#include "backend/container/root_fs.h"
#include "backend/container/spawner_process.h"
#include "backend/container/stall_watch.h"
#include "backend/container/swap_prefetch.h"
#include "base/error.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/units.h"
#include "cache/reliance.h"

namespace dsec::backend {
namespace {

constexpr const char* kRelianceFile = "packs";

// A sandbox's directory is made first and removed last, so it stands for all else that it has on the
// host. It holds the writable disk, kept output and the agent's socket, and no sandbox can see it.
class ContainerBackend : public Backend {
 public:
  ContainerBackend(image::Store& images, const ContainerOptions& options);
  ~ContainerBackend() override;

  std::unique_ptr<Instance> start(const std::string& id, const std::vector<std::string>& images,
                                  const Limits& limits) override;
  std::unique_ptr<Instance> adopt(const std::string& id, const std::vector<std::string>& images) override;
  void remove(const std::string& id) override;
  std::vector<std::string> ids() const override { return names_in(sandboxes_.get()); }
  void release_removed_images() override { layers_.trim(); }
  const cache::Counters* cache_counters() const override { return cache_.counters(); }

 private:
  class Container;
  using Holds = std::vector<std::shared_ptr<const void>>;
  using Layers = std::unique_ptr<LayerMounts::Lease>;
  using Reliance = std::shared_ptr<const cache::Reliance>;

  Layers mount_layers(std::vector<std::string> images);
  Fd find_agent(const std::string& id) const;

  // Short whatever the data directory is called, as a socket's path must be.
  std::string socket_path(const std::string& id) const {
    return path_of_fd(sandboxes_.get()) + "/" + id + "/agent.sock";
  }

  image::Store& images_;
  std::string system_image_;
  Fd sandboxes_;
  Cgroups cgroups_;
  SpawnerProcess spawner_{cgroups_};
  CacheProcess cache_;
  LayerMounts layers_;
};

class ContainerBackend::Container : public Instance {
 public:
  Container(const ContainerBackend& backend, std::string id, Fd pidfd, Layers layers, Reliance reliance,
            Holds holds = {})
      : backend_(backend),
        id_(std::move(id)),
        pidfd_(std::move(pidfd)),
        layers_(std::move(layers)),
        reliance_(std::move(reliance)),
        holds_(std::move(holds)) {}

  Fd connect() const override {
    Fd socket = try_connect_unix(backend_.socket_path(id_));
    if (socket) return socket;
    if (errno == EAGAIN) throw Error(Code::overloaded, "too many calls are waiting for this sandbox");
    if (errno == ECONNREFUSED || errno == ENOENT)
      throw Error(Code::sandbox_lost, "the sandbox's agent has gone");
    throw system_error("reach the sandbox's agent");
  }

  int exit_fd() const override { return pidfd_.get(); }
  void kill() const override {
    kill_process(pidfd_.get());
    backend_.cgroups_.stop_yielding(id_);  // Even an exit needs a core.
  }
  void free_agent() const override {
    if (stall_watch_.is_stuck(pidfd_.get())) backend_.cgroups_.kill_commands(id_);
  }
  Usage usage() const override { return backend_.cgroups_.usage(id_); }

  void freeze() const override { backend_.cgroups_.freeze(id_); }
  void thaw() const override { backend_.cgroups_.thaw(id_); }
  bool is_frozen() const override { return backend_.cgroups_.is_frozen(id_); }
  uint64_t reclaim(const std::function<bool()>& is_wanted) const override {
    return backend_.cgroups_.memory(id_).reclaim(is_wanted);
  }
  void prefetch(const std::function<bool()>& is_wanted) const override {
    if (backend_.cgroups_.memory(id_).swapped_bytes() == 0) return;
    for (const pid_t pid : backend_.cgroups_.commands(id_)) prefetch_from_swap(pid, is_wanted);
  }

  std::vector<std::string> image_digests() const override {
    std::vector<std::string> digests;
    if (!layers_) return digests;
    for (const image::Image& image : layers_->stack().images) digests.push_back(image.digest);
    digests.pop_back();  // The system's.
    return digests;
  }

  image::Defaults base_defaults() const override {
    return layers_ ? layers_->stack().images.front().defaults : image::Defaults();
  }

  bool has_directory(const std::string& path) const override {
    try {
      const Fd root = open_at(AT_FDCWD, "/proc/" + std::to_string(pid_of(pidfd_.get())) + "/root", O_PATH);
      return bool(
          try_open_resolving(root.get(), path, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_XDEV));
    } catch (const Error&) {
      return false;
    }
  }

  Fd original_root() const override { return layers_ ? mount_read_only_root(layers_->lowerdir()) : Fd(); }
  Reliance reliance() const override { return reliance_; }

 private:
  const ContainerBackend& backend_;
  std::string id_;
  Fd pidfd_;
  Layers layers_;
  Reliance reliance_;
  Holds holds_;
  mutable StallWatch stall_watch_;
};

ContainerBackend::ContainerBackend(image::Store& images, const ContainerOptions& options)
    : images_(images),
      system_image_(images.import_internal(write_system_files).digest),
      sandboxes_(ensure_directory_at(AT_FDCWD, options.data_dir + "/sandboxes", 0700)),
      cgroups_({.links = ensure_directory_at(AT_FDCWD, options.data_dir + "/cgroups", 0700),
                .name = "dsec-" + options.node_id,
                .parent = options.cgroup_parent}),
      cache_({options.data_dir, options.data_dir + "/mounts", 0, options.store}, options.cache_bytes,
             [this](pid_t pid) { cgroups_.place_helper(pid); }),
      layers_(options.data_dir + "/mounts", spawner_.id_map(), options.force_loop_devices, cache_) {
  try {
    if (!options.store.url.empty()) cache_.current();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): each sandbox tries again, and is told.
  }
}

ContainerBackend::~ContainerBackend() {
  try {
    if (ids().empty()) cache_.expect_end();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it ends by itself.
  }
}

ContainerBackend::Layers ContainerBackend::mount_layers(std::vector<std::string> images) {
  images.push_back(system_image_);
  return std::make_unique<LayerMounts::Lease>(layers_, images_.stack(images));
}

std::unique_ptr<Instance> ContainerBackend::start(const std::string& id,
                                                  const std::vector<std::string>& images,
                                                  const Limits& limits) {
  Layers layers = mount_layers(images);
  Reliance reliance = layers->begin_reading();
  const OnFailure undo([&] { remove(id); });
  Fd pidfd = spawner_.start({.cgroup_v1 = cgroups_.is_v1()}, [&] {
    const Fd directory = ensure_directory_at(sandboxes_.get(), id, 0700);
    // The next node can't tell from its own mounts which process serves this sandbox's.
    if (reliance) {
      write_all(open_at(directory.get(), kRelianceFile, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(),
                reliance->to_text());
    }
    std::vector<Fd> fds;
    fds.push_back(mount_root(layers->lowerdir(), directory.get()));
    // No kill frees /dev/shm, so leave the memory for a command that does.
    fds.push_back(mount_dev(limits.memory_bytes - std::min(limits.memory_bytes / 2, 32 * kMiB)));
    fds.push_back(bind_unix(socket_path(id)));
    fds.push_back(open_at(directory.get(), "output", O_RDWR | O_CREAT | O_NOATIME, 0600));
    for (Fd& fd : cgroups_.create(id, limits)) fds.push_back(std::move(fd));
    return fds;
  });
  if (limits.cpu_class == CpuClass::latency_sensitive) keep_off_shared_cores(pid_of(pidfd.get()));
  return std::make_unique<Container>(*this, id, std::move(pidfd), std::move(layers), std::move(reliance));
}

// The agent's pidfd, or nothing if it is not running.
Fd ContainerBackend::find_agent(const std::string& id) const {
  const Fd socket = try_connect_unix(socket_path(id));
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
                                                  const std::vector<std::string>& images) {
  Fd pidfd = find_agent(id);
  if (!pidfd) return nullptr;
  Reliance reliance;
  if (const std::string file = id + "/" + kRelianceFile; exists_at(sandboxes_.get(), file)) {
    reliance = std::make_shared<cache::Reliance>(cache_.ledger(), read_file_at(sandboxes_.get(), file));
  }
  Layers layers;
  try {
    layers = mount_layers(images);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its own mounts keep even a removed image alive.
  }
  return std::make_unique<Container>(*this, id, std::move(pidfd), std::move(layers), std::move(reliance),
                                     images_.keep_holds(images));
}

void ContainerBackend::remove(const std::string& id) {
  if (cgroups_.is_frozen(id)) {
    cgroups_.kill_commands(id);
    cgroups_.thaw(id);
  }
  if (const Fd pidfd = find_agent(id)) {
    cgroups_.kill_commands(id);
    end_container(pidfd.get());
  }
  cgroups_.remove(id);
  remove_tree_at(sandboxes_.get(), id);
}

}  // namespace

std::unique_ptr<Backend> make_container_backend(image::Store& images, const ContainerOptions& options) {
  return std::make_unique<ContainerBackend>(images, options);
}

}  // namespace dsec::backend
