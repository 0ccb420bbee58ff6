#include "guest/init.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.h"
#include "base/namespaces.h"
#include "guest/modules.h"
#include "guest/sandbox.h"
#include "trunk/interface.h"
#include "wire/messages.h"

namespace dsec::guest {

using trunk::Signal;

Init::Init() : Porter(enter_first_root(), {kCommandsGroup, kAgentSocket, {kUpper, kSecondDisk}}) {}

void Init::hear(Signal signal, std::string_view payload) {
  if (signal == Signal::boot) boot(wire::decode<trunk::Boot>(payload));
  if (signal == Signal::start) start(wire::decode<trunk::Start>(payload));
  if (signal == Signal::address) waking().take_address(wire::decode<trunk::Address>(payload));
}

void Init::boot(const trunk::Boot& boot) {
  load_boot_modules();
  window_.emplace(boot.has_dax).mount(boot.modules, modules_directory());
  mount_disks();
  cgroup_namespace_ = make_commands_group();
  set_network_defaults(open_at(AT_FDCWD, "/proc/sys", O_PATH).get());
  write_control_at(AT_FDCWD, "/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1");
  trunk::Interface("eth0").raise();
  if (boot.reclaim_after_us > 0) reclaim_.emplace(std::chrono::microseconds(boot.reclaim_after_us));
  ::sync();  // Or each sandbox would write the same to a disk of its own.
  trunk().send(Signal::ready);
}

void Init::start(const trunk::Start& start) {
  try {
    adopt_agent(start_sandbox(start, window_.value(), cgroup_namespace_.get()));
  } catch (const std::exception&) {
    return trunk().send(Signal::started, wire::encode_failure(current_error()));
  }
  trunk().send(Signal::started);
}

void Init::mourn_agent(int status) {
  // That is what reboot(2) does in a pid namespace.
  const bool was_asked = WIFSIGNALED(status) && (WTERMSIG(status) == SIGHUP || WTERMSIG(status) == SIGINT);
  trunk().send(Signal::ending, was_asked ? trunk::kShutDown : "");
}

bool Init::tend_own(trunk::Report& /*report*/) {
  if (reclaim_) reclaim_->tend();
  return reclaim_ && reclaim_->is_on();
}

}  // namespace dsec::guest
