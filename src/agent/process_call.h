#pragma once

#include <memory>
#include <optional>

#include "agent/connection.h"
#include "agent/input_writer.h"
#include "agent/output_reader.h"
#include "agent/runners.h"

namespace dsec::agent {

// One call about processes, from its request to its last frame. The process doesn't depend on it.
class ProcessCall {
 public:
  static bool serves(wire::Type type);

  ProcessCall(Connection connection, const wire::Frame& request, Runners& runners);

  void watch(PollSet& polls) const;
  void advance(const PollSet& polls);
  void refuse(const Error& error) { reply(wire::Type::failure, wire::encode_failure(error)); }
  bool only_watches() const { return goal_ == Goal::output || goal_ == Goal::end || goal_ == Goal::sweep; }
  bool is_over() const { return !connection_.is_open(); }

 private:
  enum class Goal { result, output, input, start, state, end, purge, sweep, reached };

  void begin(const wire::Frame& request);
  void begin_run(wire::Run run);
  void begin_control(const wire::Control& control);
  void step();
  void send_end();
  void reply(wire::Type type, std::string_view payload = {});
  void hang_up();

  Connection connection_;
  Runners& runners_;
  std::shared_ptr<Process> process_;
  std::optional<OutputReader> reader_;
  std::optional<InputWriter> writer_;
  Goal goal_ = Goal::reached;
  std::optional<Clock::time_point> purge_deadline_;
  bool delivers_result_ = false;
  bool owns_process_ = false;
};

}  // namespace dsec::agent
