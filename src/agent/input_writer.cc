#include "agent/input_writer.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace dsec::agent {
namespace {

constexpr char kEndOfFile = '\x04';

Error stdin_closed(const Process& process) {
  const bool by_caller = process.input_was_closed || process.was_killed_on_request();
  const char* const what = process.has_ended() ? " has ended" : " has its stdin closed";
  return Error(Code::stdin_closed, "process " + quote(process.id()) + what, EPIPE)
      .blamed_on(by_caller ? Fault::request : Fault::sandbox);
}

}  // namespace

void InputWriter::watch(PollSet& polls) const {
  if (pending_.empty()) return;
  process_.input ? polls.watch(process_.input.get(), POLLOUT) : polls.wake_at(Clock::now());
}

void InputWriter::advance(Connection& connection) {
  if (wants_frame()) {
    if (auto frame = connection.receive(wire::kMaxPayloadBytes)) take(std::move(*frame));
  }
  if (request_.offset > process_.progress_of(request_.writer)) {
    throw Error(Code::output_lost, "the stdin of process " + quote(process_.id()) + " would have a gap");
  }
  if (!pending_.empty()) write_pending();
  if (!is_done() || !request_.closes || process_.has_terminal()) return;
  process_.input.reset();
  process_.input_was_closed = true;
}

void InputWriter::take(wire::Frame frame) {
  has_last_frame_ = frame.type != wire::Type::data;
  pending_ = std::move(frame.payload);
  const bool is_repeat = process_.progress_of(request_.writer) > request_.offset;
  if (has_last_frame_ && request_.closes && process_.has_terminal() && process_.input && !is_repeat) {
    pending_.assign(process_.input_is_mid_line ? 2 : 1, kEndOfFile);  // The first only ends the line.
  }
}

void InputWriter::write_pending() {
  uint64_t& given = process_.progress_of(request_.writer);
  size_t count = std::min<size_t>(given - request_.offset, pending_.size());
  if (count == 0) {
    const ssize_t written = ::write(process_.input.get(), pending_.data(), pending_.size());
    if (written == 0 || (written < 0 && errno == EAGAIN)) return;
    // An awaited command is free to close its stdin early.
    if (written < 0 && process_.kind() != wire::ProcessKind::command) throw stdin_closed(process_);
    count = written < 0 ? pending_.size() : written;
    given += count;
    process_.input_is_mid_line = pending_[count - 1] != '\n' && pending_[count - 1] != kEndOfFile;
  }
  pending_.erase(0, count);
  request_.offset += count;
}

}  // namespace dsec::agent
