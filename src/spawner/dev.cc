#include "spawner/dev.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace dsec::spawner {
namespace {

struct Device {
  const char* name;
  unsigned major;
  unsigned minor;
};
constexpr auto kDevices = std::to_array<Device>(
    {{"null", 1, 3}, {"zero", 1, 5}, {"full", 1, 7}, {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}});

struct Link {
  const char* name;
  const char* target;
};
constexpr auto kDevLinks = std::to_array<Link>({{"fd", "/proc/self/fd"},
                                                {"stdin", "/proc/self/fd/0"},
                                                {"stdout", "/proc/self/fd/1"},
                                                {"stderr", "/proc/self/fd/2"},
                                                {"ptmx", "pts/ptmx"}});

void hand_to(uid_t owner, int dir, const char* name) {
  check(::fchownat(dir, name, owner, owner, AT_SYMLINK_NOFOLLOW), "hand a file to the sandbox");
}

}  // namespace

void make_device(int dev, const char* name, dev_t number, uid_t owner) {
  if (::mknodat(dev, name, S_IFCHR, number) < 0 && errno != EEXIST) throw system_error("make a device");
  check(::fchmodat(dev, name, 0666, 0), "open a device to all users");
  hand_to(owner, dev, name);
}

void furnish_dev(int dev, uid_t owner) {
  for (const auto& [name, major, minor] : kDevices) make_device(dev, name, makedev(major, minor), owner);
  for (const auto& [name, target] : kDevLinks) {
    if (::symlinkat(target, dev, name) < 0 && errno != EEXIST) throw system_error("make a link in /dev");
    hand_to(owner, dev, name);
  }
  for (const char* name : {"mqueue", "pts", "shm"}) check(::mkdirat(dev, name, 0755), "make a mount point");
  check(::fchmodat(dev, "shm", 01777, 0), "open /dev/shm to all users");
  hand_to(owner, dev, "shm");
}

}  // namespace dsec::spawner
