#include "guest/service.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "guest/agent_start.h"
#include "wire/agent_start.h"

namespace dsec::guest {
namespace {

// A cgroup that has controllers for its children may hold no process itself.
std::string divide_own_group() {
  const std::string lines = read_file_at(AT_FDCWD, "/proc/self/cgroup");
  if (!lines.starts_with("0::")) throw Error(Code::missing_feature, "the agent needs cgroup v2");
  const std::string path = "/sys/fs/cgroup" + std::string(trim(lines).substr(3));
  const Fd group = open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY);
  write_control_at(ensure_directory_at(group.get(), "agent", 0755).get(), "cgroup.procs", "0");
  write_control_at(group.get(), "cgroup.subtree_control", "+memory +pids");
  if (!exists_at(ensure_directory_at(group.get(), "commands", 0755).get(), "cgroup.kill"))
    throw Error(Code::missing_feature, "the agent needs Linux 5.14 or later");
  return path + "/commands";
}

Fd open_port() {
  return open_at(AT_FDCWD, std::string("/dev/virtio-ports/") + trunk::kPortName, O_RDWR | O_NONBLOCK);
}

}  // namespace

Service::Service()
    : Porter(open_port(), {divide_own_group(), "/run/dsec-agent/agent.sock", {"/"}}),
      name_(random_hex(trunk::kHelloBytes / 2)) {
  adopt_agent(fork_agent(0, [&](int status) {
    AgentFiles(places().agent_socket, sibling_program("dsec-agent"), places().commands_group,
               open_at(AT_FDCWD, "/var/lib/dsec-agent", O_RDWR | O_TMPFILE | O_NOATIME, 0600))
        .run(status, {wire::kAllRightsVariable, wire::kServiceVariable});
  }));
  ::mlockall(MCL_CURRENT);
  trunk().seek(trunk::Signal::welcome);
  tend_in({});
}

void Service::hear(trunk::Signal signal, std::string_view payload) {
  if (signal == trunk::Signal::start)
    limit_processes(places().commands_group, wire::decode<trunk::Start>(payload));
  if (signal != trunk::Signal::welcome) return;
  is_welcome_ = payload == name_;
  if (!is_welcome_) trunk().seek(signal);
}

// QEMU may take a second to tell of the port's closing, and calls would be sent to nobody meanwhile.
void Service::mourn_agent(int /*status*/) {
  trunk().send(trunk::Signal::ending);
  trunk().advance_line(Polls());
  ::_exit(EXIT_FAILURE);
}

bool Service::tend_own(trunk::Report& report) {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::microseconds used(
      read_number_at(AT_FDCWD, places().commands_group + "/cpu.stat", "usage_usec"));
  report.are_commands_resting =
      100 * (used - std::exchange(used_, used)) < now - std::exchange(tended_at_, now);
  if (is_welcome_) return false;
  trunk().send(trunk::Signal::hello, name_);
  tend_in(std::chrono::seconds(1));
  return true;
}

}  // namespace dsec::guest
