#include "agent/wiring.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>

#include "agent/shell_script.h"
#include "base/files.h"
#include "wire/agent_start.h"

namespace dsec::agent {
namespace {

// /dev/stdout and its kin open the pipe anew, which checks its mode against whoever `su` has become.
Pipe make_shared_pipe() {
  Pipe pipe = make_pipe();
  check(::fchmod(pipe.read.get(), 0666), "open a pipe to all users");
  return pipe;
}

int add_output_pipe(Wiring& wiring, size_t stream) {
  Pipe pipe = make_shared_pipe();
  wiring.ours.outputs.at(stream) = std::move(pipe.read);
  return wiring.theirs.keep(std::move(pipe.write));
}

void wire_pipes(Wiring& wiring, bool has_stdin, int null) {
  Pipe input = has_stdin ? make_shared_pipe() : Pipe{};
  wiring.ours.input = std::move(input.write);
  wiring.theirs.standard = {has_stdin ? wiring.theirs.keep(std::move(input.read)) : null,
                            add_output_pipe(wiring, 0), add_output_pipe(wiring, 1)};
}

Fd open_terminal() {
  Fd master(::open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (master) return master;
  if (errno != ENOSPC) throw system_error("make a terminal");
  const auto setting = [](const std::string& name) {
    return read_number_at(wire::kKernelOptionsFd, "kernel/pty/" + name);
  };
  if (setting("nr") + 1 + setting("reserve") < setting("max")) {
    throw Error(Code::sandbox_interfered,
                "all " + std::to_string(wire::kMaxTerminals) + " terminals of the sandbox are in use");
  }
  throw Error(Code::overloaded, "the host allows no more terminals; raise kernel.pty.max");
}

void wire_terminal(Wiring& wiring, const wire::Run& run) {
  Fd master = open_terminal();
  int is_locked = 0;
  check(::ioctl(master.get(), TIOCSPTLCK, &is_locked), "unlock a terminal");
  const int slave =
      check(::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal");
  wiring.ours.terminal.reset(slave);
  termios modes{};
  check(::tcgetattr(slave, &modes), "read a terminal's modes");
  modes.c_iflag |= IUTF8;
  check(::tcsetattr(slave, TCSANOW, &modes), "set a terminal's modes");
  resize_terminal(master.get(), run.rows, run.columns);
  wiring.ours.input = duplicate(master.get());
  wiring.ours.outputs[0] = std::move(master);
  wiring.theirs.standard = {slave, slave, slave};
}

// As shell_script.h lays them out. A socket, unlike a pipe, can't be opened again through /proc.
void wire_shell(Wiring& wiring, int null) {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
  wiring.ours.input.reset(ends[0]);
  const int channel = wiring.theirs.keep(Fd(ends[1]));
  wiring.ours.script.reset(check(::memfd_create("command", MFD_CLOEXEC), "make a file for commands"));
  const int script = wiring.theirs.keep(open_at(AT_FDCWD, path_of_fd(wiring.ours.script.get()), O_RDONLY));
  wiring.theirs.standard = {channel, script, null};
  wiring.theirs.others = {{kShellOutputFd, add_output_pipe(wiring, 0)},
                          {kShellErrorFd, add_output_pipe(wiring, 1)}};
}

}  // namespace

Wiring make_wiring(const wire::Run& run, int null) {
  Wiring wiring;
  if (run.kind == wire::ProcessKind::shell) {
    wire_shell(wiring, null);
  } else if (run.rows > 0) {
    try {
      wire_terminal(wiring, run);
    } catch (const Error& error) {
      throw terminal_failure(error);
    }
  } else {
    wire_pipes(wiring, run.has_stdin, null);
  }
  for (const Fd* own : {&wiring.ours.input, &wiring.ours.outputs.at(0), &wiring.ours.outputs.at(1)}) {
    if (*own) set_nonblocking(own->get(), true);
  }
  return wiring;
}

Error terminal_failure(const Error& error) {
  if (error.code() != Code::internal) return error;
  return Error(Code::sandbox_interfered, error.what(), error.os_error())
      .within("a command got at the new terminal");
}

void resize_terminal(int terminal, uint16_t rows, uint16_t columns) {
  const winsize size{.ws_row = rows, .ws_col = columns};
  check(::ioctl(terminal, TIOCSWINSZ, &size), "resize a terminal");
}

}  // namespace dsec::agent
