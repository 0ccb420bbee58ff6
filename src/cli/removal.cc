#include "cli/removal.h"

#include "cli/reconnect.h"

namespace dsec::cli {
namespace {

// The user who has pressed Ctrl-C doesn't wait long for a node that is away.
constexpr std::chrono::seconds kInterruptedPatience(5);

void remove(const Client& client, const std::string& target, const std::string& failure,
            bool is_interrupted) {
  try {
    call_persistently(client, "DELETE", target, {},
                      is_interrupted ? kInterruptedPatience : kReconnectPatience);
  } catch (const Error& error) {
    const bool is_gone = error.code() == Code::process_not_found || error.code() == Code::sandbox_stopped;
    if (!is_gone) throw error.within(failure);
  }
}

}  // namespace

void remove_process(const Client& client, const std::string& id, const std::string& process,
                    bool is_interrupted) {
  remove(client, process_target(id, process), "can't kill the command", is_interrupted);
}

void remove_sandbox(const Client& client, const std::string& id, bool is_interrupted) {
  remove(client, sandbox_target(id), "can't stop the sandbox " + id, is_interrupted);
}

}  // namespace dsec::cli
