#include "backend/container/layer_mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>

#include "backend/container/erofs_mount.h"
#include "base/error.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "image/snapshots.h"

namespace dsec::backend {
namespace {

// An unused mount keeps its page cache warm for the image's next sandbox.
constexpr size_t kKeptUnused = 128;

bool has_packs(const image::Volume& volume) {
  return std::ranges::any_of(volume.blobs,
                             [](const auto& blob) { return std::holds_alternative<store::Pack>(blob); });
}

}  // namespace

std::vector<image::Volume> volumes_of(const Origin& origin, const image::Stack& stack,
                                      const image::Snapshot* mask) {
  std::vector<image::Volume> volumes = stack.volumes;
  if (mask != nullptr) volumes.push_back(mask->volume);
  const auto place = std::ranges::find_if(
      volumes, [&](const image::Volume& volume) { return volume.image >= origin.images_under_snapshot; });
  if (origin.snapshot) volumes.insert(place, origin.snapshot->volume);
  return volumes;
}

void enter_private_mounts() {
  sibling_program({});  // While that can still be looked up.
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep mounts from the host");
}

LayerMounts::LayerMounts(std::string directory, Fd id_map, bool force_loop_devices, CacheProcess& cache)
    : directory_(std::move(directory)),
      id_map_(std::move(id_map)),
      force_loop_devices_(force_loop_devices),
      cache_(cache) {
  ensure_directory_at(AT_FDCWD, directory_, 0700);
  check(::mount("tmpfs", directory_.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=700"), "mount tmpfs");
  check(::chdir(directory_.c_str()), "enter " + directory_);
}

// The cache process ends only when these have gone.
LayerMounts::~LayerMounts() { ::umount2(directory_.c_str(), MNT_DETACH); }

std::shared_ptr<LayerMounts::Mount> LayerMounts::acquire(const Key& key, const image::Volume& volume) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Mount>& mount = mounts_[key];
  if (!mount) {
    mount = std::make_shared<Mount>();
    mount->key = key;
    // The lowest, for a short name.
    mount->number = free_numbers_.empty() ? numbers_++ : free_numbers_.extract(free_numbers_.begin()).value();
    mount->metadata_path = volume.metadata_path;
  }
  if (mount->users++ == 0) unused_.remove(mount);
  return mount;
}

void LayerMounts::ensure_mounted(Mount& mount, const image::Volume& volume,
                                 const CacheProcess::Generation* generation) {
  const std::lock_guard lock(mount.mounting);
  if (mount.is_mounted) return;
  mount.packs.clear();  // Of a try that failed.
  mount.on_demand.clear();
  mount.pins.clear();
  std::vector<Device> devices;
  devices.push_back({open_at(AT_FDCWD, volume.metadata_path, O_RDONLY)});
  for (const image::BlobPlace& blob : volume.blobs) {
    const auto* const pack = std::get_if<store::Pack>(&blob);
    if (pack == nullptr) {
      devices.push_back({open_at(AT_FDCWD, std::get<std::string>(blob), O_RDONLY)});
      continue;
    }
    devices.push_back(cache_.open(*generation, *pack, mount.pins.emplace_back()));
    mount.packs.push_back(pack->id);
    if (devices.back().is_on_demand) mount.on_demand.push_back(cache::key_of(pack->id));
  }
  const Fd mounted = mount_volume(devices, id_map_.get(), force_loop_devices_);
  const std::string name = std::to_string(mount.number);
  ensure_directory_at(AT_FDCWD, name, 0700);
  check(::move_mount(mounted.get(), "", AT_FDCWD, name.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "attach a layer");
  mount.is_mounted = true;
}

bool LayerMounts::is_worth_keeping(const Mount& mount) const {
  const uint64_t generation = mount.key.second;
  return mount.is_mounted && exists_at(AT_FDCWD, mount.metadata_path) &&
         (generation == 0 || cache_.ledger().is_alive(generation));
}

void LayerMounts::trim() {
  std::vector<std::shared_ptr<Mount>> dropped;
  std::unique_lock lock(mutex_);
  const size_t count = unused_.size();
  unused_.remove_if([&](const std::shared_ptr<Mount>& mount) {
    if (count - dropped.size() <= kKeptUnused && is_worth_keeping(*mount)) return false;
    dropped.push_back(mount);
    mounts_.erase(mount->key);
    return true;
  });
  for (const auto& mount : dropped) {
    lock.unlock();  // Unmounting frees the whole page cache.
    const bool is_gone =
        !mount->is_mounted || ::umount2(std::to_string(mount->number).c_str(), MNT_DETACH) == 0;
    lock.lock();
    if (is_gone) free_numbers_.insert(mount->number);
  }
}

LayerMounts::Lease::Lease(LayerMounts& mounts, Origin origin, std::shared_ptr<const image::Snapshot> mask,
                          std::shared_ptr<const image::Stack> with_driver)
    : mounts_(mounts),
      origin_(std::move(origin)),
      mask_(std::move(mask)),
      with_driver_(std::move(with_driver)) {
  const OnFailure undo([this] { release(); });
  const auto volumes = volumes_of(origin_, with_driver_ ? *with_driver_ : *origin_.stack, mask_.get());
  if (std::ranges::any_of(volumes, has_packs)) generation_ = mounts_.cache_.current();
  for (const image::Volume& volume : volumes) {
    const Key key(volume.key, has_packs(volume) ? generation_->number : 0);
    Mount& mount = *acquired_.emplace_back(mounts_.acquire(key, volume));
    mounts_.ensure_mounted(mount, volume, generation_.get());
    const auto put_on = [&](std::string& list) {  // Topmost first.
      list.insert(0, std::to_string(mount.number) + (list.empty() ? "" : ":"));
    };
    put_on(lowerdir_);
    if (!origin_.snapshot || volume.key != origin_.snapshot->volume.key) put_on(lowerdir_of_images_);
  }
}

LayerMounts::Lease::~Lease() { release(); }

std::shared_ptr<const cache::Reliance> LayerMounts::Lease::begin_reading() const {
  if (!generation_) return nullptr;
  std::vector<std::string> packs;
  std::vector<cache::PackKey> on_demand;
  for (const auto& mount : acquired_) {
    packs.insert(packs.end(), mount->packs.begin(), mount->packs.end());
    on_demand.insert(on_demand.end(), mount->on_demand.begin(), mount->on_demand.end());
  }
  generation_->note_start(packs);
  if (on_demand.empty()) return nullptr;
  return std::make_shared<cache::Reliance>(mounts_.cache_.ledger(), generation_->number,
                                           std::move(on_demand));
}

void LayerMounts::Lease::release() {
  bool any_unused = false;
  for (const auto& mount : std::exchange(acquired_, {})) {
    const std::lock_guard lock(mounts_.mutex_);
    if (--mount->users > 0) continue;
    mounts_.unused_.push_back(mount);
    any_unused = true;
  }
  origin_ = {};  // The last stack of a removed image takes its files with it.
  mask_.reset();
  with_driver_.reset();
  if (any_unused) mounts_.trim();
}

}  // namespace dsec::backend
