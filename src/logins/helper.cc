#include "logins/helper.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::logins {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxAnswerBytes = 64 * kKiB;
constexpr std::string_view kNotFound = "credentials not found in native keychain";

// It keeps our terminal and stderr, as under Docker: it may have to ask for a passphrase.
pid_t spawn(const std::string& program, int input, int output) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigaddset(&signals, SIGPIPE);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const std::vector<std::string> argv{program, "get"};
  const int error =
      ::posix_spawnp(&pid, program.c_str(), &actions, &attributes, pointers_to(argv).data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  throw Error(Code::invalid_argument,
              error == ENOENT ? "is not on PATH" : std::string("can't start: ") + ::strerrordesc_np(error));
}

// Until the helper ends, not until its pipe does: it may leave an agent of its own running.
std::string read_answer(pid_t pid, int output, std::chrono::seconds patience) {
  const auto deadline = Clock::now() + patience;
  std::string answer;
  std::array<char, 4096> buffer;
  for (bool is_open = true; Clock::now() < deadline;) {
    siginfo_t ended{};
    check(::waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT), "wait for a credential helper");
    // poll() passes over a negative descriptor, and so only sleeps.
    if (wait_readable(is_open ? output : -1, std::chrono::milliseconds(ended.si_pid == 0 ? 10 : 0))) {
      const size_t count = read_some(output, buffer);
      is_open = count > 0;
      answer.append(buffer.data(), count);
      if (answer.size() > kMaxAnswerBytes) throw Error(Code::invalid_argument, "printed more than 64 KiB");
    } else if (ended.si_pid != 0) {
      return answer;
    }
  }
  throw Error(Code::invalid_argument, "gave no answer in " + std::to_string(patience.count()) + " s");
}

int reap(pid_t pid) {
  int status = 0;
  check(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "wait for a credential helper");
  return status;
}

std::optional<std::string> run(const std::string& program, std::string_view server,
                               std::chrono::seconds patience) {
  Pipe input = make_pipe();
  write_all(input.write.get(), server);  // A host's name fits in the pipe.
  input.write.reset();
  Pipe output = make_pipe();
  const pid_t pid = spawn(program, input.read.get(), output.write.get());
  output.write.reset();
  std::string answer;
  {
    const OnFailure undo([pid] {
      ::kill(pid, SIGKILL);
      reap(pid);
    });
    answer = read_answer(pid, output.read.get(), patience);
  }
  if (reap(pid) == 0) return answer;
  if (answer.find(kNotFound) != std::string::npos) return std::nullopt;
  // By the protocol, a helper that fails prints why. A brace may be the start of credentials.
  const std::string reason = answer.substr(0, answer.find_first_of("{\r\n"));
  throw Error(Code::invalid_argument, reason.empty() ? "failed" : "failed with " + quote(reason));
}

}  // namespace

std::optional<std::string> ask_helper(const std::string& name, std::string_view server,
                                      std::chrono::seconds patience) {
  const std::string program = "docker-credential-" + name;
  try {
    if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      throw Error(Code::invalid_argument, "is not the name of a program");
    }
    return run(program, server, patience);
  } catch (const Error& error) {
    throw Error(error.code(), "the credential helper " + quote(program) + " " + error.what());
  }
}

}  // namespace dsec::logins
