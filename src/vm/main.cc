#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "vm/conversion.h"
#include "vm/keeper.h"
#include "vm/replies.h"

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
    auto [plan, purpose] = wire::decode<vm::Launch>(bundle.message);
    if (purpose == vm::Purpose::conversion) {
      const std::vector<int> fds = vm::numbers_of(std::span(bundle.fds).subspan(vm::kFirstPiece));
      const uint64_t bytes = vm::convert_disk(fds.at(0), fds.at(1), {fds.begin() + 2, fds.end()});
      wire::send(status.get(), wire::Type::done, std::to_string(bytes));
      ::_exit(EXIT_SUCCESS);
    }
    keeper.emplace(std::move(plan), std::move(bundle.fds));
    purpose == vm::Purpose::as_template ? keeper->make_template() : keeper->start();
    if (purpose == vm::Purpose::spare) keeper->make_spare();
    // This fails if the node has died, and then nobody knows of this sandbox.
    wire::send(status.get(), wire::Type::done);
    status.reset();
    if (purpose != vm::Purpose::as_template) keeper->serve();
  } catch (const std::exception&) {
    const Error error = keeper ? keeper->explain(current_error()) : current_error();
    if (keeper) keeper->leave_word(error);
    vm::refuse(status.get(), error);
  }
  ::_exit(EXIT_SUCCESS);  // Which ends QEMU too, and only now do callers see their connections close.
}
