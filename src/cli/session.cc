#include "cli/session.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <semaphore>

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

// How long the node may hold up a user who is leaving.
constexpr std::chrono::seconds kLeavingPatience(2);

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
        .produce = std::move(produce),
        .breaks_on_stall = true};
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

// What is typed, on its way to feed(). Reading goes on while the node or the process takes no input.
struct Keyboard {
  Pipe typed = make_pipe();
  std::binary_semaphore all_sent{0};
  std::binary_semaphore last_word{1};  // Detaching or another end: the one that takes this ends the program.

  // False if the terminal went away first.
  bool read_until(const std::string& keys) {
    KeyFinder finder(keys);
    std::array<char, 4096> buffer;
    while (!finder.is_found()) {
      await_input(STDIN_FILENO);
      const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
      if (count < 0 && errno == EAGAIN) continue;
      if (count <= 0) return false;
      write_all(typed.write.get(), finder.filter({buffer.data(), static_cast<size_t>(count)}));
    }
    typed.write.reset();
    all_sent.try_acquire_for(kLeavingPatience);
    return true;
  }
};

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

// Takes the place of a reader that the process would wait for, and reads nothing.
void dismiss_reader(const Client& client, const std::string& reading) {
  const Output end{UINT32_MAX * kMiB, UINT32_MAX * kMiB};
  try {
    client.open(
        {.method = "GET", .target = reading + "&follow=false&" + end.query(), .patience = kLeavingPatience});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its patience runs out by itself.
  }
}

}  // namespace

bool stdin_is_readable() { return (::fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY; }

int join(const Client& client, Session session, Interruptions& interruptions) {
  const std::string target = process_target(session.sandbox, session.process);
  const std::string reading = target + "/output?reader=" + random_hex(8);
  // The process waits for this reader while the node is away. Over TCP, a hang-up may be the network's too.
  const bool is_remote = !client.endpoint().is_local();
  const std::string waiting =
      fmt::format("&patience={}&on_hangup={}&", kReconnectPatience.count(), is_remote ? "wait" : "leave");
  std::atomic<bool> has_ended = false;
  const Interruptions::Cleanup leave(interruptions, [&](bool) {
    if (is_remote && !has_ended && client.knows_node()) dismiss_reader(client, reading);
  });

  std::optional<Interruptions::Cleanup> restore;
  if (session.passes_stdin && session.has_tty && ::isatty(STDIN_FILENO) == 1) {
    const TerminalModes modes;
    const auto keyboard = std::make_shared<Keyboard>();
    restore.emplace(interruptions, [modes, keyboard](bool) {
      keyboard->last_word.acquire();
      modes.restore();
    });
    interruptions.shield([&] { modes.make_raw(); });
    in_background([client, target, keyboard] {
      feed(client, target, keyboard->typed.read.get(), false);
      keyboard->all_sent.release();
    });
    in_background([client, session, reading, is_remote, modes, keyboard] {
      if (!keyboard->read_until(session.detach_keys) || !keyboard->last_word.try_acquire()) return;
      report(fmt::format("detached; come back with `dsec attach {} {}`", session.sandbox, session.process));
      modes.restore();
      if (is_remote) dismiss_reader(client, reading);
      ::_exit(0);
    });
  } else if (session.passes_stdin) {
    in_background(
        [client, target, close = session.closes_stdin] { feed(client, target, STDIN_FILENO, close); });
  }
  if (session.has_tty) in_background([client, target] { follow_window(client, target); });

  int exit_code = 0;
  persist(client, [&](bool) {
    Exchange exchange = client.open({.method = "GET", .target = reading + waiting + session.output.query()});
    FrameReader frames(exchange);
    session.output.skip_to(frames.read_preface());
    exit_code = session.output.pass_on(frames);
  });
  has_ended = true;
  return exit_code;
}

}  // namespace dsec::cli
