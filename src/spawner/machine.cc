#include "spawner/machine.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "base/sockets.h"
#include "spawner/container_init.h"
#include "spawner/mounts.h"
#include "spawner/report.h"

namespace dsec::spawner {

void become_keeper(int status) {
  become_root_inside();
  make_other_namespaces();
  enter_new_network();
  const auto [bytes, fds] = receive_packet(status);
  if (bytes.empty()) throw Error(Code::unavailable, "the node gave the VM up");
  enter_machine_root(fds.at(kProgramsMount).get(), fds.at(kMachinesDevMount).get(),
                     fds.size() > kSysMountIfAny ? fds[kSysMountIfAny].get() : -1);

  const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  keep_only(std::array{null.get(), null.get(), null.get(), status, fds.at(kKeepersProgram).get()}, 0);
  constexpr int kProgram = kControlFd + 1;
  ::fcntl(kProgram, F_SETFD, FD_CLOEXEC);
  const std::vector<std::string> argv{"dsec-vm"};
  ::execveat(kProgram, "", pointers_to(argv).data(), pointers_to({}).data(), AT_EMPTY_PATH);
  try {
    throw system_error("run dsec-vm");
  } catch (const Error&) {
    report_failure(kControlFd);
  }
  ::_exit(1);
}

}  // namespace dsec::spawner
