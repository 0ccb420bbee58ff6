#include "backend/container/loop_device.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>

#include "base/error.h"

namespace dsec::backend {

LoopDevice attach_loop_device(int file, uint32_t flags, uint32_t block_size) {
  const Fd control(::open("/dev/loop-control", O_RDWR | O_CLOEXEC));
  if (!control) {
    throw Error(Code::missing_feature, system_error("this needs loop devices: /dev/loop-control").what());
  }
  loop_config config{.fd = static_cast<uint32_t>(file), .block_size = block_size};
  config.info.lo_flags = flags | LO_FLAGS_AUTOCLEAR;
  const int access = (flags & LO_FLAGS_READ_ONLY) != 0 ? O_RDONLY : O_RDWR;
  // Asking for a free device doesn't reserve it.
  constexpr int kAttempts = 1000;
  for (int attempt = 1;; ++attempt) {
    const int number = check(::ioctl(control.get(), LOOP_CTL_GET_FREE), "find a free loop device");
    std::string name = "loop" + std::to_string(number);
    Fd device = open_at(AT_FDCWD, "/dev/" + name, access);
    if (::ioctl(device.get(), LOOP_CONFIGURE, &config) == 0) return {std::move(device), std::move(name)};
    if (errno != EBUSY || attempt == kAttempts) throw system_error("set up a loop device");
  }
}

}  // namespace dsec::backend
