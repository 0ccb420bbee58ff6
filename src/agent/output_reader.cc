#include "agent/output_reader.h"

#include <algorithm>

namespace dsec::agent {
namespace {

uint64_t nearest_kept(const OutputLog& log, uint64_t offset) {
  return std::clamp(offset, log.begin(), log.end());
}

}  // namespace

OutputReader::OutputReader(Process& process, const wire::ReadOutput& request)
    : process_(process),
      cursor_(
          process.add_reader(request.reader, {nearest_kept(process.log(0), request.offsets.output),
                                              nearest_kept(process.log(1), request.offsets.error_output)})),
      patience_(std::chrono::microseconds(request.patience_us)) {
  if (!request.follows) present_ = ends();
}

OutputReader::~OutputReader() { cursor_->absent_until = Clock::now() + patience_; }

void OutputReader::send_some(Connection& connection) {
  if (cursor_->is_dismissed) throw Error(Code::process_exists, "another call has taken this one's place");
  constexpr std::array kTypes{wire::Type::data, wire::Type::error_output};
  // Both streams in each round, so that a flood on one can't starve the other.
  while (has_more() && !connection.is_full()) {
    for (size_t stream = 0; stream < kTypes.size(); ++stream) {
      uint64_t& next = cursor_->next.at(stream);
      const uint64_t left = goal().at(stream) - next;
      if (left == 0) continue;
      const std::string bytes = process_.log(stream).read(next, std::min(left, wire::kMaxPayloadBytes));
      connection.queue(kTypes.at(stream), bytes);
      next += bytes.size();
    }
  }
}

void OutputReader::leave() {
  if (!cursor_->is_dismissed) process_.dismiss_reader(cursor_->reader);
}

}  // namespace dsec::agent
