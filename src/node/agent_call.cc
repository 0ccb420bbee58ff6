#include "node/agent_call.h"

#include <array>
#include <cstring>

namespace dsec::node {

using async::Task;

Task<bool> AgentCall::send(wire::Type type, std::string_view payload) {
  const wire::HeaderBytes header = wire::encode_header(type, payload.size());
  std::array<std::string_view, 2> parts{std::string_view(header.data(), header.size()), payload};
  bytes_sent_ += payload.size();
  co_return co_await stream_.write(parts);
}

Task<bool> AgentCall::send_encoded(std::string_view frames) {
  std::array<std::string_view, 1> parts{frames};
  bytes_sent_ += frames.size();
  co_return co_await stream_.write(parts);
}

Task<> AgentCall::send_all(async::Input& input) {
  std::string buffer(kKiB, '\0');
  for (bool goes_on = true; goes_on;) {
    const size_t count = co_await input.read(buffer);
    const bool sent = co_await send(count > 0 ? wire::Type::data : wire::Type::done,
                                    std::string_view(buffer.data(), count));
    goes_on = sent && count > 0;
    if (count == buffer.size()) buffer.resize(wire::kMaxPayloadBytes);
  }
}

// The buffer stays small until a frame needs more, since thousands of quiet commands each have one.
Task<bool> AgentCall::fill(size_t bytes) {
  if (end_ - begin_ >= bytes) co_return true;
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  if (buffer_.size() < bytes + kKiB) buffer_.resize(bytes + kKiB);
  while (end_ < bytes) {
    const size_t count = co_await stream_.read_some(std::span(buffer_).subspan(end_), patience_);
    if (count == 0) co_return false;
    end_ += count;
  }
  co_return true;
}

Task<std::optional<FrameView>> AgentCall::receive() {
  wire::HeaderBytes bytes;
  const bool has_header = co_await fill(bytes.size());
  if (!has_header) co_return std::nullopt;
  buffer_.copy(bytes.data(), bytes.size(), begin_);
  const wire::Header header = wire::decode_header(bytes, wire::kMaxPayloadBytes);

  const bool has_payload = co_await fill(bytes.size() + header.length);
  if (!has_payload) co_return std::nullopt;
  const FrameView frame{header.type, std::string_view(buffer_).substr(begin_ + bytes.size(), header.length)};
  begin_ += bytes.size() + header.length;
  co_return frame;
}

Task<std::set<int>> pids_started_by_calls(async::Loop& loop, const backend::Instance& instance) {
  AgentCall call(loop, instance);
  co_await call.send(wire::Type::list_processes, {});
  std::set<int> pids;
  for (;;) {
    const auto reply = co_await call.receive();
    if (!reply || reply->type != wire::Type::process) co_return pids;
    const wire::ProcessInfo info = wire::decode<wire::ProcessInfo>(reply->payload);
    if (!info.has_ended) pids.insert(info.pid);
  }
}

Task<bool> has_process(async::Loop& loop, const backend::Instance& instance, const std::string& id) {
  const std::string request = wire::encode(wire::Control{id, wire::Control::Action::inspect});
  AgentCall call(loop, instance);
  co_await call.send(wire::Type::control, request);
  const auto reply = co_await call.receive();
  co_return reply && reply->type == wire::Type::process;
}

Task<std::optional<wire::Status>> ping(async::Loop& loop, const backend::Instance& instance,
                                       async::Duration patience) {
  AgentCall call(loop, instance, patience);
  co_await call.send(wire::Type::ping);
  const auto reply = co_await call.receive();
  if (!reply) co_return std::nullopt;
  if (reply->type == wire::Type::failure) throw wire::decode_failure(reply->payload);
  co_return wire::decode<wire::Status>(reply->payload);
}

}  // namespace dsec::node
