#include "backend/container/layer_mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "backend/container/erofs_mount.h"
#include "base/error.h"
#include "base/files.h"
#include "base/on_failure.h"

namespace dsec::backend {
namespace {

// An unused mount keeps its page cache warm for the image's next sandbox.
constexpr size_t kKeptUnused = 128;

}  // namespace

void enter_private_mounts() {
  sibling_program({});  // While that can still be looked up.
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep mounts from the host");
}

LayerMounts::LayerMounts(const std::string& directory, Fd id_map, bool force_loop_devices)
    : id_map_(std::move(id_map)), force_loop_devices_(force_loop_devices) {
  ensure_directory_at(AT_FDCWD, directory, 0700);
  check(::mount("tmpfs", directory.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=700"), "mount tmpfs");
  check(::chdir(directory.c_str()), "enter " + directory);
}

std::string LayerMounts::acquire(const image::Volume& volume) {
  const std::lock_guard lock(mutex_);
  auto found = mounts_.find(volume.key);
  if (found == mounts_.end()) {
    const Fd mount = mount_volume(volume, id_map_.get(), force_loop_devices_);
    if (free_names_.empty()) free_names_.push_back(std::to_string(mounts_.size()));
    const std::string& name = free_names_.back();
    ensure_directory_at(AT_FDCWD, name, 0700);
    check(::move_mount(mount.get(), "", AT_FDCWD, name.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "attach a layer");
    found = mounts_.emplace(volume.key, Mount{name, volume.metadata_path}).first;
    free_names_.pop_back();
  }
  if (found->second.users++ == 0) unused_.remove(volume.key);
  return found->second.name;
}

void LayerMounts::trim() {
  const std::lock_guard lock(mutex_);
  size_t count = unused_.size();
  unused_.remove_if([&](const std::string& key) {
    const Mount& mount = mounts_.at(key);
    if (count <= kKeptUnused && exists_at(AT_FDCWD, mount.metadata_path)) return false;
    if (::umount2(mount.name.c_str(), MNT_DETACH) < 0) return false;
    free_names_.push_back(mount.name);
    mounts_.erase(key);
    --count;
    return true;
  });
}

LayerMounts::Lease::Lease(LayerMounts& mounts, std::shared_ptr<const image::Stack> stack)
    : mounts_(mounts), stack_(std::move(stack)) {
  const OnFailure undo([this] { release(); });
  for (const image::Volume& volume : stack_->volumes) {
    lowerdir_ = mounts_.acquire(volume) + (lowerdir_.empty() ? "" : ":") + lowerdir_;  // Topmost first.
    ++acquired_;
  }
}

LayerMounts::Lease::~Lease() { release(); }

void LayerMounts::Lease::release() {
  bool any_unused = false;
  for (size_t i = 0; i < acquired_; ++i) {
    const std::lock_guard lock(mounts_.mutex_);
    const std::string& key = stack_->volumes[i].key;
    if (--mounts_.mounts_.at(key).users > 0) continue;
    mounts_.unused_.push_back(key);
    any_unused = true;
  }
  stack_.reset();  // The last stack of a removed image takes its files with it.
  if (any_unused) mounts_.trim();
}

}  // namespace dsec::backend
