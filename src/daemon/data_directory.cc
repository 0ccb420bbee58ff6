#include "daemon/data_directory.h"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "backend/container/container_backend.h"
#include "backend/container/layer_mounts.h"
#include "base/files.h"

namespace dsec::daemon {
namespace {

Fd enter_and_lock(const std::string& path) {
  // First, because the kernel mounts only on and from what was opened in the caller's namespace.
  backend::enter_private_mounts();
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  Fd directory = ensure_directory_at(AT_FDCWD, path, 0700);
  if (::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return directory;
  if (errno != EWOULDBLOCK) throw system_error("lock " + path);
  throw Error(Code::invalid_argument, "another node is using the data directory " + path);
}

}  // namespace

DataDirectory::DataDirectory(const Config& config)
    : lock(enter_and_lock(config.data_dir)),
      records(config.data_dir + "/node.db"),
      images(config.data_dir + "/images"),
      backend(backend::make_container_backend(images, {.data_dir = config.data_dir,
                                                       .node_id = records.node_id(),
                                                       .cgroup_parent = config.cgroup_parent,
                                                       .force_loop_devices = config.loop_devices})) {}

}  // namespace dsec::daemon
