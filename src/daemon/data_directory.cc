#include "daemon/data_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "backend/container/container_backend.h"
#include "backend/container/layer_mounts.h"
#include "base/files.h"
#include "base/units.h"
#include "cache/pack_files.h"

namespace dsec::daemon {
namespace {

// Room that each start frees, so that a node comes up on a full disk and can stop what filled it.
constexpr const char* kReserve = "reserve";
constexpr off_t kReserveBytes = 4 * kMiB;

}  // namespace

Fd lock_data_directory(const std::string& path) {
  // First, because the kernel mounts only on and from what was opened in the caller's namespace.
  backend::enter_private_mounts();
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  Fd directory = ensure_directory_at(AT_FDCWD, path, 0700);
  if (::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) {
    ::unlinkat(directory.get(), kReserve, 0);
    return directory;
  }
  if (errno != EWOULDBLOCK) throw system_error("lock " + path);
  throw Error(Code::invalid_argument, "another node is using the data directory " + path);
}

DataDirectory::DataDirectory(const Config& config, Fd held_lock, bool is_in_cluster)
    : lock(std::move(held_lock)),
      cache_bytes(config.store.url.empty() ? 0 : cache::limit_in_bytes(config.data_dir, config.cache_mb)),
      gpus(gpu::discover(config.gpu)),
      records(config.data_dir + "/node.db"),
      iam_records(config.data_dir + (is_in_cluster ? "/cluster-iam.db" : "/iam.db"),
                  is_in_cluster ? iam::Database::Numbering::by_time : iam::Database::Numbering::in_turn),
      rollouts(config.data_dir + "/rollouts.db"),
      images(config.data_dir + "/images",
             {.objects = config.store.url.empty() ? nullptr : store::open_objects(config.store),
              .node_id = records.node_id(),
              .metadata_bytes = cache_bytes / 8}),
      backend(backend::make_container_backend(images, {.data_dir = config.data_dir,
                                                       .node_id = records.node_id(),
                                                       .cgroup_parent = config.cgroup_parent,
                                                       .force_loop_devices = config.loop_devices,
                                                       .allows_nesting = config.nested_namespaces,
                                                       .store = config.store,
                                                       .cache_bytes = cache_bytes - cache_bytes / 8,
                                                       .gpu_driver = gpus.driver,
                                                       .vm = config.vm})) {
  // If it fails there is less room or none, and the next start tries again.
  const Fd reserve(::openat(lock.get(), kReserve, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (reserve) ::posix_fallocate(reserve.get(), 0, kReserveBytes);
}

}  // namespace dsec::daemon
