#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/console.h"

namespace dsec::cli {
namespace {

// The node is a program of its own, so that a client's start doesn't pay for loading its libraries.
[[noreturn]] void become_daemon(char** argv) {
  std::string program = sibling_program("dsec-daemon");
  argv[0] = program.data();
  ::execv(program.c_str(), argv);
  throw system_error("run " + program);
}

bool is_daemon_command(std::string_view word) {
  return word == "serve" || word == "node" || word == "gateway" || word == "doctor";
}

int run(int argc, char** argv) {
  fill_standard_streams();
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && is_daemon_command(words.front())) become_daemon(argv);

  std::signal(SIGPIPE, SIG_IGN);
  const Action action = parse_arguments(words);
  return action ? action(Client::from_environment()) : 0;
}

// After `DSEC_TOKEN=$(dsec token create ...)` has failed, an empty token would be the administrator's.
void print_refused_token(int argc, char** argv) {
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  if (words.size() < 2 || words[0] != "token" || (words[1] != "create" && words[1] != "renew")) return;
  if (::isatty(STDOUT_FILENO) == 0 && std::ranges::count(words, "--json") == 0)
    std::puts("no-token-was-made");
}

// 126 and 127 mean what they do in a shell.
int exit_code_for(const Error& error) {
  if (error.code() == Code::command_not_found) return 127;
  if (error.code() == Code::command_not_executable) return 126;
  return kExitFailure;
}

}  // namespace
}  // namespace dsec::cli

int main(int argc, char** argv) {
  using namespace dsec::cli;
  try {
    return run(argc, argv);
  } catch (const OutputClosed&) {
    return 128 + SIGPIPE;
  } catch (const std::exception&) {
    const dsec::Error error = dsec::current_error();
    report(error);
    print_refused_token(argc, argv);
    if (error.screenshot() != nullptr) report_screenshot(*error.screenshot());
    return exit_code_for(error);
  }
}
