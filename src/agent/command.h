#pragma once

#include <array>
#include <optional>
#include <string>

#include "agent/command_groups.h"
#include "agent/connection.h"
#include "agent/drains.h"
#include "agent/launch.h"
#include "agent/network.h"
#include "agent/oom_ledger.h"
#include "agent/poll_set.h"

namespace dsec::agent {

// What all the commands of a sandbox share.
struct Facilities {
  CommandGroups groups;
  OomLedger oom;
  Drains drains;
  Network network;
};

// One `run` call, from the fork to the last frame. A command ends when its process exits, not when
// its pipes close. It holds at most one frame each way, so a slow side holds the other back.
class Command {
 public:
  Command(Connection connection, const wire::Run& run, Facilities& facilities);

  void watch(PollSet& polls) const;
  void advance(const PollSet& polls);
  void reaped(pid_t pid, int status);  // Ignores other processes.
  bool is_over() const { return concluded_ && !connection_.has_queued(); }

 private:
  struct Output {
    wire::Type type;
    Fd pipe;
    uint64_t allowance = 0;
  };

  void step(const PollSet& polls);
  void relay_input(const PollSet& polls);
  void relay_output(Output& output);
  void kill();
  void conclude();
  void fail(const Error& error);
  wire::Exit describe_exit();

  Connection connection_;
  Facilities& facilities_;
  std::string group_;
  pid_t pid_ = 0;
  Fd failure_;

  Fd input_;
  std::string pending_input_;
  bool input_is_coming_ = false;
  std::array<Output, 2> outputs_{{{wire::Type::data}, {wire::Type::error_output}}};
  bool truncated_ = false;

  OomLedger::Counts oom_before_;
  Clock::time_point started_;
  std::optional<Clock::time_point> deadline_;
  std::optional<Clock::time_point> killed_at_;
  std::optional<int> status_;
  bool concluded_ = false;
};

}  // namespace dsec::agent
