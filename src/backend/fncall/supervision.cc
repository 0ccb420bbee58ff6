#include "backend/fncall/supervision.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "backend/container/threads.h"
#include "backend/fncall/stopwatch.h"
#include "base/on_failure.h"
#include "base/process.h"

namespace dsec::backend {
namespace {

using Steady = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr size_t kMostSampledThreads = 256;
constexpr int kKilledCode = 128 + SIGKILL;

class OutputCapture {
 public:
  OutputCapture(int pipe, uint64_t kept, std::string& bytes) : pipe_(pipe), kept_(kept), bytes_(bytes) {}

  int pipe() const { return pipe_; }
  bool is_cut() const { return size_ > kept_; }
  bool is_flooded() const { return size_ > kMostOutputBytes; }

  // False if it held nothing.
  bool take() {
    std::array<char, 64 * kKiB> buffer;
    const ssize_t count = pipe_ < 0 ? 0 : ::read(pipe_, buffer.data(), buffer.size());
    if (count == 0) pipe_ = -1;
    if (count <= 0) return false;
    size_ += count;
    bytes_.append(buffer.data(), std::min<uint64_t>(count, kept_ - bytes_.size()));
    return true;
  }

 private:
  int pipe_;
  uint64_t kept_;
  uint64_t size_ = 0;
  std::string& bytes_;
};

uint64_t microseconds_of(Steady::time_point time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time.time_since_epoch()).count();
}

class Supervisor {
 public:
  Supervisor(const Room& cell, int init, bool is_warm, const Run& run)
      : cell_(cell), group_(cell.group), init_(init), is_warm_(is_warm), run_(run) {}

  Ran follow(const std::string& order) && {
    const OnFailure undo([&] { end_container(init_); });
    send_packet(cell_.channel.get(), order, {}, spawner::kMaxLanePacketBytes);
    ran_.exit = await_end();
    ran_.exit.began_us = microseconds_of(began_);
    ran_.exit.ended_us = microseconds_of(Steady::now());
    ran_.exit.duration_us = ran_.exit.ended_us - ran_.exit.began_us;
    // PID 1 takes a while to end, and usually nothing else is left.
    if (group_.processes() > 0) end_container(init_);
    for (OutputCapture& stream : streams_) {
      while (stream.take()) {
      }
      ran_.exit.truncated = ran_.exit.truncated || stream.is_cut();
    }
    account();
    return std::move(ran_);
  }

 private:
  double elapsed() const { return Seconds(Steady::now() - began_).count(); }

  wire::Exit await_end() {
    for (Stopwatch stopwatch(run_.timeout, run_.limits.cpu_cores);;) {
      const std::vector<bool> is_ready =
          cell_.site.interruption.wait({streams_[0].pipe(), streams_[1].pipe(), cell_.channel.get()},
                                       Seconds(stopwatch.next_look() - elapsed()));
      if (is_ready[2]) return read_ending();
      for (size_t index = 0; index < streams_.size(); ++index) {
        if (is_ready[index]) streams_.at(index).take();
        if (streams_.at(index).is_flooded()) return {kKilledCode, wire::Outcome::signaled};
      }
      if (elapsed() < stopwatch.next_look()) continue;
      if (!look(stopwatch)) continue;
      if (stopwatch.has_run_out()) return {kKilledCode, wire::Outcome::timed_out};
      if (stopwatch.is_starved()) {
        throw Error(Code::overloaded,
                    fmt::format("the node is so busy that the program has not had its {} s in {:.0f}",
                                run_.timeout, elapsed()));
      }
    }
  }

  // False if the program has ended, and word of that is still waiting for a core.
  bool look(Stopwatch& stopwatch) {
    const std::vector<pid_t> threads = threads_of(group_.members(), kMostSampledThreads);
    Stopwatch::Sample sample{.computing = threads.empty() ? 1U : 0U};
    for (const pid_t thread : threads) {
      const Doing doing = doing_of(thread);
      if (doing == Doing::waiting_for_disk) sample.waits_for_disk = true;
      if (doing == Doing::computing &&
          static_cast<double>(++sample.computing) >= run_.limits.cpu_cores.value_or(1))
        break;
    }
    sample.cpu_seconds = group_.cpu_seconds();
    const bool was_resting = stopwatch.is_resting();
    stopwatch.look(elapsed(), sample);
    if (stopwatch.is_resting() != was_resting && run_.on_rest) run_.on_rest(!was_resting);
    return !threads.empty() || stopwatch.is_starved();
  }

  // The interpreter can't tell a kill of the whole cell from one of the program.
  void require_init() const {
    try {
      open_root_of(init_);
    } catch (const Error&) {
      throw Error(Code::internal, "the call's container was killed from outside");
    }
  }

  wire::Exit read_ending() {
    try {
      const int status =
          wire::decode<spawner::Ending>(receive_frame(cell_.channel.get(), wire::Type::exit).bytes)
              .wait_status;
      if (status == SIGKILL && is_warm_) require_init();
      if (WIFSIGNALED(status)) return {128 + WTERMSIG(status), wire::Outcome::signaled};
      return {WEXITSTATUS(status), wire::Outcome::exited};
    } catch (const Error& error) {
      // What lies in the work directory is the call's own doing, as when it compiles to no program.
      const bool is_missing = error.code() == Code::command_not_found;
      if (!run_.program.argv[0].starts_with("./") ||
          (!is_missing && error.code() != Code::command_not_executable))
        throw;
      ran_.error_output = fmt::format("dsec: {}\n", error.what()).substr(0, run_.max_output);
      return {is_missing ? 127 : 126, wire::Outcome::exited};
    }
  }

  void account() {
    const MemoryGroup& memory = group_.memory();
    ran_.peak_memory_bytes = group_.peak_memory_bytes();
    ran_.cpu_seconds = group_.cpu_seconds();
    if (ran_.exit.exit_code == 0 || memory.kills() == 0) return;
    if (!memory.has_reached_limit()) {
      throw Error(Code::host_out_of_memory,
                  "the host ran out of memory, and killed a process of a call that was within its limit");
    }
    if (ran_.exit.exit_code == kKilledCode && ran_.exit.outcome != wire::Outcome::timed_out)
      ran_.exit.outcome = wire::Outcome::out_of_memory;
  }

  const Room& cell_;
  const RoomGroup& group_;
  int init_;
  bool is_warm_;
  const Run& run_;
  Ran ran_;
  std::array<OutputCapture, 2> streams_{
      OutputCapture(cell_.output.get(), run_.max_output, ran_.output),
      OutputCapture(cell_.error_output.get(), run_.max_output, ran_.error_output)};
  Steady::time_point began_ = Steady::now();
};

}  // namespace

Ran supervise(const Room& cell, int init, bool is_warm, const Run& run, const std::string& order) {
  return Supervisor(cell, init, is_warm, run).follow(order);
}

}  // namespace dsec::backend
