#include "cli/session.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "base/text.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/detach_keys.h"
#include "cli/input_window.h"
#include "cli/reconnect.h"
#include "cli/terminal.h"

namespace dsec::cli {
namespace {

// Input goes in requests that end at this size or pause. Each answer says that the process has it all.
constexpr size_t kLargestWrite = 4 * kMiB;
constexpr std::chrono::seconds kLongestPause(10);

// What ends the process or loses the node also ends the output, and is reported there.
void in_background(std::function<void()> work) {
  std::thread([work = std::move(work)] {
    try {
      work();
    } catch (const std::exception&) {
      const Error error = current_error();
      const std::array silent{Code::stdin_closed, Code::unavailable, Code::sandbox_stopped,
                              Code::sandbox_lost, Code::process_not_found};
      if (std::ranges::count(silent, error.code()) == 0) report(error);
    }
  }).detach();
}

void await_input(int fd) {
  pollfd wait{.fd = fd, .events = POLLIN};
  check(TEMP_FAILURE_RETRY(::poll(&wait, 1, -1)), "wait for input");
}

void feed(const Client& client, const std::string& target, int fd, bool then_close) {
  const std::string writer = random_hex(8);
  InputWindow input(fd, 2 * kLargestWrite);
  const auto write = [&](bool close, std::function<void(const Upload&)> produce) {
    Request request{
        .method = "POST",
        .target = fmt::format("{}/stdin?writer={}&offset={}&close={}", target, writer, input.start(), close),
        .headers = {{"Content-Type", "application/octet-stream"}},
        .produce = std::move(produce)};
    persist(client, [&](bool) { client.open(request); });
    input.forget();
  };
  while (!input.has_ended()) {
    await_input(fd);
    write(false, [&](const Upload& upload) {
      input.send_kept(upload);
      while (!input.has_ended() && input.size() < kLargestWrite && upload.await(fd, kLongestPause)) {
        input.send_more(upload);
      }
    });
  }
  if (then_close) write(true, {});
}

// Apart from feed(), so that the detach keys work while the node or the process takes no input.
void read_keyboard(const Session& session, const TerminalModes& modes, int typed) {
  KeyFinder finder(session.detach_keys);
  std::array<char, 4096> buffer;
  while (!finder.is_found()) {
    await_input(STDIN_FILENO);
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count < 0 && errno == EAGAIN) continue;
    if (count <= 0) return;
    write_all(typed, finder.filter({buffer.data(), static_cast<size_t>(count)}));
  }
  report(fmt::format("detached; come back with `dsec attach {} {}`", session.sandbox, session.process));
  modes.restore();
  ::_exit(0);
}

void follow_window(const Client& client, const std::string& target) {
  sigset_t resized;
  ::sigemptyset(&resized);
  ::sigaddset(&resized, SIGWINCH);
  for (int signal = 0; true; ::sigwait(&resized, &signal)) {
    persist(client, [&](bool) {
      const boost::json::object size = window_size();
      if (size.empty()) return;
      client.open({.method = "POST",
                   .target = target + "/resize",
                   .headers = {{"Content-Type", "application/json"}},
                   .body = boost::json::serialize(size)});
    });
  }
}

}  // namespace

bool stdin_is_readable() { return (::fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY; }

int join(const Client& client, Session session, Interruptions& interruptions) {
  const std::string target = process_target(session.sandbox, session.process);
  std::optional<Interruptions::Cleanup> restore;
  if (session.passes_stdin && session.has_tty && ::isatty(STDIN_FILENO) == 1) {
    const TerminalModes modes;
    restore.emplace(interruptions, [modes](bool) { modes.restore(); });
    interruptions.shield([&] { modes.make_raw(); });
    const auto keys = std::make_shared<Pipe>(make_pipe());
    in_background([session, modes, keys] { read_keyboard(session, modes, keys->write.get()); });
    in_background([client, target, keys] { feed(client, target, keys->read.get(), false); });
  } else if (session.passes_stdin) {
    in_background(
        [client, target, close = session.closes_stdin] { feed(client, target, STDIN_FILENO, close); });
  }
  if (session.has_tty) in_background([client, target] { follow_window(client, target); });

  // The process waits for this reader while the node is away, but not after the reader has left.
  const std::string reader = fmt::format("&reader={}&patience={}", random_hex(8), kReconnectPatience.count());
  int exit_code = 0;
  persist(client, [&](bool) {
    Exchange exchange =
        client.open({.method = "GET", .target = target + "/output?" + session.output.query() + reader});
    FrameReader frames(exchange);
    session.output.skip_to(frames.read_preface());
    exit_code = session.output.pass_on(frames);
  });
  return exit_code;
}

}  // namespace dsec::cli
