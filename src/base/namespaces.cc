#include "base/namespaces.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "base/accounts.h"
#include "base/fd.h"
#include "base/files.h"

namespace dsec {

Error namespace_error(int os_error) {
  if (os_error == ENOSPC)
    return {Code::overloaded, "the host allows no more namespaces; see `sysctl user`", os_error};
  if (os_error == EPERM || os_error == EINVAL) {
    return {Code::missing_feature, system_error("the host refuses to make namespaces", os_error).what(),
            os_error};
  }
  return system_error("make namespaces", os_error);
}

void enter_new_network() {
  if (::unshare(CLONE_NEWNET) < 0) throw namespace_error();
  raise_loopback();
}

void raise_loopback() {
  const Fd socket(check(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  ifreq request{};
  std::memcpy(request.ifr_name, "lo", sizeof "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  check(::ioctl(socket.get(), SIOCSIFFLAGS, &request), "bring loopback up");
}

void set_network_defaults(int kernel_options) {
  write_control_at(kernel_options, "net/ipv4/ip_unprivileged_port_start", "0");
  write_control_at(kernel_options, "net/ipv4/ping_group_range", "0 " + std::to_string(kSandboxIds - 1));
}

}  // namespace dsec
