#include "daemon/cache_trial.h"

#include <fcntl.h>

#include "backend/container/cache_process.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec::daemon {

void try_cache(const Config& config, const image::Volume& volume, int id_map, const std::string& file,
               const std::string& contents) {
  const store::Settings settings{.url = config.data_dir + "/store"};
  const Fd directory = ensure_directory_at(AT_FDCWD, settings.url, 0700);
  const Fd blob = open_at(AT_FDCWD, std::get<std::string>(volume.blobs.at(0)), O_RDONLY);
  const Fd packed = open_at(AT_FDCWD, config.data_dir + "/pack", O_RDWR | O_CREAT, 0600);
  const store::Pack pack = store::write_pack(blob.get(), packed.get());
  store::open_objects(settings)->put_file(pack.key(), packed.get());

  backend::CacheProcess cache({config.data_dir, config.data_dir + "/mounts", 0, settings}, kGiB,
                              [](pid_t) {});
  cache.expect_end();
  std::shared_ptr<void> pin;
  std::vector<backend::Device> devices;
  devices.push_back({open_at(AT_FDCWD, volume.metadata_path, O_RDONLY)});
  devices.push_back(cache.open(*cache.current(), pack, pin));
  const Fd mount = backend::mount_volume(devices, id_map, config.loop_devices);
  if (read_file_at(mount.get(), file) != contents) throw Error(Code::internal, "a layer reads back wrong");
}

}  // namespace dsec::daemon
