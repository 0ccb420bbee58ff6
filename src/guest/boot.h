#pragma once

#include <string>

#include "base/fd.h"
#include "trunk/messages.h"

// What a guest does before it is any sandbox's, and so only once for all that start from its template.
namespace dsec::guest {

// In the init's own view, which the sandbox doesn't share.
inline constexpr const char* kUpper = "/disk/upper";
inline constexpr const char* kWork = "/disk/work";
inline constexpr const char* kSecondDisk = "/second-disk";
inline constexpr const char* kMerged = "/merged";
inline constexpr const char* kCommandsGroup = "/cgroup/sandbox";

// Mounts the kernel's file systems, and returns the line to the keeper.
Fd enter_first_root();

// The device that holds every volume.
class Window {
 public:
  explicit Window(bool has_dax);
  void mount(const trunk::Extent& volume, const std::string& path);

 private:
  bool has_dax_;
  std::string device_;
  Fd disk_;
  int partitions_ = 0;
};

void mount_disks();

// Returns a cgroup namespace whose root is kCommandsGroup. That is mounted at /sys/fs/cgroup too.
Fd make_commands_group();

void mount_at(const std::string& path, const Fd& mount);  // Makes the directory if need be.

}  // namespace dsec::guest
