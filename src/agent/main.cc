#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "agent/agent.h"
#include "agent/privileges.h"
#include "wire/agent_start.h"

int main() {
  using namespace dsec;
  // Anywhere else it would act on descriptors and processes that aren't its own.
  const bool is_service = std::getenv(wire::kServiceVariable) != nullptr;
  if (::getpid() != 1 && !is_service) {
    write_all(STDERR_FILENO, "dsec-agent runs only as PID 1 of a sandbox; use `dsec serve`\n");
    return EXIT_FAILURE;
  }
  Fd status(wire::kStatusFd);
  try {
    ::prctl(PR_SET_NAME, "dsec-agent");
    ::signal(SIGPIPE, SIG_IGN);
    ::umask(022);
    agent::shield_agent();
    agent::Agent agent(std::getenv(wire::kCgroupV1Variable) != nullptr);
    if (is_service) agent::act_as_first_process();
    // This fails if the node has died, and then nobody knows of this sandbox.
    wire::send(status.get(), wire::Type::done);
    status.reset();
    agent.serve();
  } catch (const std::exception&) {
    if (status) wire::send(status.get(), wire::Type::failure, wire::encode_failure(current_error()));
    return EXIT_FAILURE;
  }
}
