#include "spawner/user_namespaces.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>

#include "base/accounts.h"
#include "base/files.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "base/text.h"

namespace dsec::spawner {
namespace {

// The kernel charges inotify instances, processes and the like to the user that made a namespace, so
// each is made by another. These ids lie just below the sandboxes', and belong to nobody.
constexpr uint32_t kCreatorIds = 1U << 22;
constexpr uint32_t kFirstCreatorId = kFirstHostId - kCreatorIds;

void map_ids(pid_t pid) {
  const std::string map = "0 " + std::to_string(kFirstHostId) + " " + std::to_string(kSandboxIds);
  for (const char* file : {"/uid_map", "/gid_map"}) {
    write_control_at(AT_FDCWD, "/proc/" + std::to_string(pid) + file, map);
  }
}

}  // namespace

UserNamespaces::UserNamespaces() : started_(*parse_number<uint32_t>(random_hex(4), 16)) {
  check(::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), "keep capabilities across a change of user");
}

void UserNamespaces::start(const std::function<void(pid_t, int)>& announce,
                           const std::function<void()>& body) {
  Pipe gate = make_pipe();
  Fd pidfd;
  check(::seteuid(kFirstCreatorId + ++started_ % kCreatorIds), "take a creator's id");
  const pid_t pid = fork_with(CLONE_NEWUSER | CLONE_NEWPID | CLONE_PIDFD, &pidfd);
  if (pid == 0) {
    [&]() noexcept {
      gate.write.reset();
      std::array<char, 1> go{};
      if (read_some(gate.read.get(), go) == 1) body();
    }();
    ::_exit(1);
  }
  const int reason = errno;
  check(::seteuid(0), "become root again");
  if (pid < 0) throw namespace_error(reason);

  map_ids(pid);
  announce(pid, pidfd.get());
  write_all(gate.write.get(), "!");
}

}  // namespace dsec::spawner
