#include "backend/container/root_fs.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <future>

#include "base/accounts.h"
#include "base/files.h"
#include "base/fs_context.h"
#include "base/process.h"
#include "base/text.h"
#include "net/ranges.h"
#include "spawner/dev.h"
#include "spawner/protocol.h"

namespace dsec::backend {
namespace {

constexpr auto kMountPoints = std::to_array<const char*>({"dev", "proc", "sys"});

// The container mounts on these by name before it enters its root, so a link would lead out.
void require_mount_points(int root) {
  for (const char* name : kMountPoints) {
    struct stat status{};
    if (::fstatat(root, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode)) {
      throw Error(Code::invalid_image, std::string("the image's /") + name + " is not a directory");
    }
  }
}

}  // namespace

void write_system_files(tree::Sink& sink) {
  const auto add = [&](const std::string& path, const std::string& text) {
    sink.begin({.path = path, .mode = 0644, .size = text.size()});
    if (!text.empty()) sink.write(text);
  };
  for (const std::string name : kMountPoints) {
    sink.begin({.path = name, .kind = tree::Kind::directory, .mode = 0755});
    add(name + "/.wh..wh..opq", "");  // Hides whatever the images have there, a link too.
  }
  const std::string hostname = spawner::kHostname;
  add("etc/hostname", hostname + "\n");
  add("etc/hosts",
      "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t" + hostname + "\n");
  add("etc/resolv.conf", "nameserver " + net::dotted(net::kGatewayAddress) + "\n");
}

Fd mount_root(const std::string& lowerdir, int disk) {
  const Fd upper = ensure_directory_at(disk, kUpperDirectory, 0755);
  const Fd work = ensure_directory_at(disk, "work", 0700);
  check(::fchownat(disk, kUpperDirectory, kFirstHostId, kFirstHostId, 0), "hand the disk to the sandbox");
  FsContext overlay("overlay");
  Fd root;
  try {
    overlay.set("source", "overlay")
        .set("lowerdir", lowerdir)
        .set("upperdir", path_of_fd(upper.get()))
        .set("workdir", path_of_fd(work.get()))
        .set("redirect_dir", "on")  // apt renames directories of the image.
        .set("xino", "on")          // One st_dev for all files, as `find -xdev` and `du -x` expect.
        .set("index", "off")        // Distributions differ in their defaults for these two.
        .set("metacopy", "off")
        .flag("volatile");  // Or each unmount syncs the host's disk. No container survives a crash anyway.
    // An image may hold device nodes, and they would work.
    root = overlay.mount(MOUNT_ATTR_NODEV);
  } catch (const Error& error) {
    if (error.os_error() != EINVAL) throw;
    throw Error(
        Code::missing_feature,
        std::string(error.what()) + "; the data directory must be on a file system such as ext4 or XFS");
  }
  // With no room for its work directory, overlayfs falls back to read-only and says nothing.
  if (::faccessat(root.get(), ".", W_OK, 0) < 0) throw system_error("make the sandbox's disk", ENOSPC);
  require_mount_points(root.get());
  return root;
}

Fd mount_read_only_root(const std::string& lowerdir) {
  return FsContext("overlay").set("lowerdir", lowerdir).mount(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
}

Fd mount_dev(uint64_t shm_bytes) {
  const std::string owner = std::to_string(kFirstHostId);
  Fd dev = FsContext("tmpfs")
               .set("source", "tmpfs")
               .set("mode", "755")
               .set("size", std::to_string(shm_bytes))
               .set("uid", owner)
               .set("gid", owner)
               .mount(MOUNT_ATTR_NOSUID);
  spawner::furnish_dev(dev.get(), kFirstHostId);
  return dev;
}

// No program has run there yet, so the paths hold no link.
void add_devices(int dev, const gpu::Nodes& nodes) {
  for (const auto& [path, number] : nodes) {
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1))
      ensure_directory_at(dev, path.substr(0, end), 0755);
    spawner::make_device(dev, path.c_str(), number, kFirstHostId);
  }
}

void attach_to_container(int pidfd, int directory, const std::string& path, bool is_read_only) {
  const Fd mount(check(::open_tree(directory, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH),
                       "clone a mount"));
  mount_attr attributes{.attr_set = uint64_t{MOUNT_ATTR_NODEV} | (is_read_only ? MOUNT_ATTR_RDONLY : 0),
                        .propagation = MS_PRIVATE};
  check(::mount_setattr(mount.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes), "restrict a mount");
  const Fd place = try_open_resolving(open_root_of(pidfd).get(), path, O_PATH | O_DIRECTORY,
                                      RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
  if (!place) throw file_error("mount on " + quote(path));
  // The kernel mounts only in the caller's namespace, and a thread that has left the node's never returns.
  std::async(std::launch::async, [&] {
    check(::unshare(CLONE_FS), "part a thread from the node's root");
    check(::setns(pidfd, CLONE_NEWNS), "enter the sandbox's mounts");
    check(::move_mount(mount.get(), "", place.get(), "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
          "mount on " + quote(path));
  }).get();
}

}  // namespace dsec::backend
