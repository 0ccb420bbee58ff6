#include "agent/process_call.h"

#include "base/text.h"

namespace dsec::agent {

using wire::Type;

bool ProcessCall::serves(Type type) {
  return type == Type::run || type == Type::read_output || type == Type::write_input ||
         type == Type::control || type == Type::list_processes;
}

ProcessCall::ProcessCall(Connection connection, const wire::Frame& request, Runners& runners)
    : connection_(std::move(connection)), runners_(runners) {
  try {
    begin(request);
  } catch (const std::exception&) {
    refuse(current_error());
  }
  advance({});
}

void ProcessCall::begin(const wire::Frame& request) {
  if (request.type == Type::run) return begin_run(wire::decode<wire::Run>(request.payload));
  if (request.type == Type::control) return begin_control(wire::decode<wire::Control>(request.payload));
  if (request.type == Type::read_output) {
    const auto reading = wire::decode<wire::ReadOutput>(request.payload);
    process_ = runners_.table().find(reading.process);
    connection_.queue(Type::offsets, wire::encode(reader_.emplace(*process_, reading).offsets()));
    goal_ = Goal::output;
  } else if (request.type == Type::write_input) {
    const auto writing = wire::decode<wire::WriteInput>(request.payload);
    process_ = runners_.table().find(writing.process);
    if (process_->kind() != wire::ProcessKind::spawned) {
      throw Error(Code::invalid_argument, "only a spawned process takes writes to its stdin");
    }
    writer_.emplace(*process_, writing);
    goal_ = Goal::input;
  } else {
    for (const auto& info : runners_.table().list()) connection_.queue(Type::process, wire::encode(info));
    reply(Type::done);
  }
}

void ProcessCall::begin_run(wire::Run run) {
  owns_process_ = run.id.empty();
  if (owns_process_) run.id = random_hex(8);
  process_ = runners_.run(run);
  if (run.kind != wire::ProcessKind::command) {
    goal_ = Goal::start;
    return;
  }
  const wire::ReadOutput reading{.reader = run.id, .patience_us = run.patience_us, .offsets = run.offsets};
  if (reader_.emplace(*process_, reading).offsets() != run.offsets) {
    throw Error(Code::output_lost, "some of the output of process " + quote(run.id) + " is no longer kept");
  }
  if (run.has_stdin) {
    writer_.emplace(*process_,
                    wire::WriteInput{.writer = run.id, .offset = run.input_offset, .closes = true});
  }
  goal_ = Goal::result;
}

void ProcessCall::begin_control(const wire::Control& control) {
  process_ = runners_.table().find(control.process);
  goal_ = Goal::state;
  switch (control.action) {
    using enum wire::Control::Action;
    case inspect:
      return;
    case wait:
      goal_ = Goal::end;
      return process_->note_wanted();
    case outlive:
      goal_ = Goal::sweep;
      return;
    case kill:
      goal_ = Goal::purge;
      return process_->kill();
    case signal:
      return process_->signal(control.signal, control.name);
    case resize:
      if (!process_->has_terminal()) {
        throw Error(Code::invalid_argument, "process " + quote(control.process) + " has no terminal");
      }
      if (process_->input) resize_terminal(process_->input.get(), control.rows, control.columns);
      return;
    case abandon:
      if (process_->kind() != wire::ProcessKind::command) return;  // That caller was refused its id.
      if (control.grace_us == 0 && process_->has_ended()) runners_.table().note_delivered(process_);
      return process_->abandon(std::chrono::microseconds(control.grace_us));
    case dismiss:
      return process_->dismiss_reader(control.name);
  }
  throw Error(Code::unsupported, "this sandbox was started by an older dsec, which lacks that call");
}

void ProcessCall::watch(PollSet& polls) const {
  const bool is_active = goal_ != Goal::reached;
  const bool reads = is_active && writer_ && writer_->wants_frame();
  const bool writes = connection_.has_queued() || (is_active && reader_ && reader_->has_more());
  polls.watch(connection_.fd(), static_cast<short>((reads ? POLLIN : 0) | (writes ? POLLOUT : 0)));
  if (is_active && writer_) writer_->watch(polls);
  if (goal_ == Goal::purge || (goal_ == Goal::sweep && process_->has_ended()))
    polls.wake_at(Clock::now() + kKillInterval);
}

void ProcessCall::advance(const PollSet& polls) {
  if ((polls.events(connection_.fd()) & (POLLHUP | POLLERR)) != 0) return hang_up();
  try {
    if (goal_ != Goal::reached) step();
  } catch (const std::exception&) {
    refuse(current_error());
  }
  connection_.flush();
  if (!connection_.is_open()) return hang_up();
  if (goal_ != Goal::reached || connection_.has_queued()) return;
  if (reader_) reader_->leave();
  if (delivers_result_) runners_.table().note_delivered(process_);
  connection_.close();
}

void ProcessCall::step() {
  const Process& process = *process_;
  if (writer_) writer_->advance(connection_);
  if (reader_ && connection_.is_open()) {
    reader_->send_some(connection_);
    if (reader_->is_done()) send_end();
  } else if (writer_) {
    if (writer_->is_done()) reply(Type::done);
  } else if (goal_ == Goal::purge || goal_ == Goal::sweep) {
    if (!process.has_ended()) return;
    if (!purge_deadline_) purge_deadline_ = Clock::now() + kKillPatience;
    const bool is_clear = goal_ == Goal::sweep ? runners_.purge_all() : runners_.purge(process);
    if (is_clear || Clock::now() > *purge_deadline_) {
      reply(Type::process, wire::encode(process.describe()));
    }
  } else if (goal_ == Goal::state || process.has_ended() || (goal_ == Goal::start && process.has_started())) {
    if (process.failure()) throw Error(*process.failure());
    reply(Type::process, wire::encode(process.describe()));
  }
}

void ProcessCall::send_end() {
  if (!reader_.value().has_read_all()) return reply(Type::done);
  delivers_result_ = goal_ == Goal::result;
  if (const auto& failure = process_->failure()) throw Error(*failure);
  reply(Type::exit, wire::encode(process_->exit()));
}

void ProcessCall::reply(Type type, std::string_view payload) {
  connection_.queue(type, payload);
  goal_ = Goal::reached;
}

void ProcessCall::hang_up() {
  connection_.close();
  reader_.reset();
  if (goal_ == Goal::result) process_->note_caller_cut_off();
  if (owns_process_ && process_) process_->abandon({});
}

}  // namespace dsec::agent
