#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/sockets.h"
#include "vm/keeper.h"
#include "wire/messages.h"

int main() {
  using namespace dsec;
  if (::getpid() != 1) {
    write_all(STDERR_FILENO, "dsec-vm is started by the node; use `dsec serve`\n");
    return EXIT_FAILURE;
  }
  ::prctl(PR_SET_NAME, "dsec-vm");
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGCHLD, SIG_DFL);
  Fd status(3);
  std::optional<vm::Keeper> keeper;
  try {
    wire::send(status.get(), wire::Type::done);
    vm::Bundle bundle = vm::receive_bundle(status.get());
    auto [plan, makes_template] = wire::decode<vm::Launch>(bundle.message);
    keeper.emplace(std::move(plan), std::move(bundle.fds));
    makes_template ? keeper->make_template() : keeper->start();
    // This fails if the node has died, and then nobody knows of this sandbox.
    wire::send(status.get(), wire::Type::done);
    status.reset();
    if (!makes_template) keeper->serve();
  } catch (const std::exception&) {
    const Error error = keeper ? keeper->explain(current_error()) : current_error();
    if (keeper) keeper->leave_word(error);
    const std::string frame = wire::frame_bytes(wire::Type::failure, wire::encode_failure(error));
    std::ignore = ::write(status.get(), frame.data(), frame.size());
  }
  ::_exit(EXIT_SUCCESS);  // Which ends QEMU too, and only now do callers see their connections close.
}
