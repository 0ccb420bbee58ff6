#pragma once

#include <array>
#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/output_log.h"
#include "agent/poll_set.h"
#include "base/fd.h"
#include "wire/messages.h"

namespace dsec::agent {

using Places = std::array<uint64_t, 2>;  // In stdout and in stderr.
using NamedCounts = std::vector<std::pair<std::string, uint64_t>>;

// How far one reader has come. It holds its process back, for a while even after it is cut off.
struct Cursor {
  std::string reader;
  Places next{};
  std::optional<Clock::time_point> absent_until;
  bool is_dismissed = false;
};

// What callers know as a process: its output, its stdin and its end. It outlives their connections,
// and the program too. A Command or a Shell does the running.
class Process {
 public:
  Process(const wire::Run& run, Spool& spool);

  const std::string& id() const { return info_.id; }
  wire::ProcessKind kind() const { return info_.kind; }
  bool has_terminal() const { return info_.has_terminal; }
  bool has_started() const { return has_started_; }
  bool has_ended() const { return info_.has_ended; }
  const wire::Exit& exit() const { return info_.exit; }
  const std::optional<Error>& failure() const { return failure_; }  // Stands in place of the exit.
  bool was_signalled_on_request() const { return !signals_.empty(); }
  bool was_killed_on_request() const { return doom_ == Doom::request; }
  const OutputLog& log(size_t stream) const { return logs_.at(stream); }
  wire::ProcessInfo describe() const;

  // For whoever runs it.
  void begin(pid_t pid);
  void note_started() { has_started_ = true; }
  void watch(PollSet& polls) const;
  bool update_doom();  // Looks at the clock. Once true, it is to be killed.
  bool make_room(size_t stream);
  uint64_t allowance(size_t stream) const { return max_output_ - log(stream).end(); }
  void record(size_t stream, std::string_view bytes) { logs_.at(stream).append(bytes); }
  void note_truncated() { info_.exit.truncated = true; }
  void end(const wire::Exit& exit);  // Takes the code and the outcome.
  void end_as_killed();
  void fail(const Error& error);
  void settle();  // After its end: gives up the memory that it can.

  // For callers.
  void kill();
  void signal(int number, const std::string& name);
  void abandon(Clock::duration grace);

  // Its caller may have gone with the node. It then has its patience to come back, once a node is here.
  void note_caller_cut_off() { is_orphaned_ = !has_caller(); }
  void note_node_is_here();

  std::shared_ptr<Cursor> add_reader(const std::string& reader, const Places& from);
  void dismiss_reader(const std::string& reader);
  void note_wanted();  // Somebody waits for it, or reads it.
  bool is_awaited() const;

  // How much of the named writer's work is done, so that a repeat can skip that.
  uint64_t& progress_of(const std::string& writer);

  Fd input;                       // Empty when its stdin has closed.
  bool input_was_closed = false;  // By a caller.
  bool input_is_mid_line = false;
  std::string leftovers;      // The cgroup of what it left running.
  Clock::duration patience;   // How long its result is kept after it was sent.
  bool is_delivered = false;  // Or given up by its caller.

 private:
  enum class Doom { none, timeout, request };

  bool has_caller() const;
  uint64_t needed_from(size_t stream);

  wire::ProcessInfo info_;
  std::array<OutputLog, 2> logs_;
  uint64_t max_output_;
  uint64_t timeout_us_;
  bool has_started_ = false;
  bool is_orphaned_ = false;
  std::optional<Error> failure_;
  std::vector<std::shared_ptr<Cursor>> cursors_;
  NamedCounts writers_;
  NamedCounts signals_;

  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> deadline_;
  std::optional<Clock::time_point> abandoned_from_;
  std::optional<Clock::time_point> held_since_;  // By an absent reader, which is not the command's time.
  std::array<bool, 2> is_held_{};
  Doom doom_ = Doom::none;
  Clock::time_point doomed_at_;
};

inline constexpr int kKilledCode = 128 + SIGKILL;

// How often a kill is repeated, and for how long: a process can be stuck in the kernel.
inline constexpr std::chrono::milliseconds kKillInterval(2);
inline constexpr std::chrono::seconds kKillPatience(5);

}  // namespace dsec::agent
