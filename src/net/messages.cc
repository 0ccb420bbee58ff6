#include "net/messages.h"

#include <boost/endian/conversion.hpp>

#include "base/error.h"
#include "base/sockets.h"

namespace dsec::net {
namespace {

using async::Task;

Task<bool> fill_from(async::Stream& stream, std::span<char> buffer) {
  while (!buffer.empty()) {
    const size_t count = co_await stream.read_some(buffer);
    if (count == 0) co_return false;
    buffer = buffer.subspan(count);
  }
  co_return true;
}

}  // namespace

Task<std::optional<RelayMessage>> receive_message(async::Stream& stream) {
  std::array<char, 9> head{};
  const bool has_head = co_await fill_from(stream, head);
  if (!has_head) co_return std::nullopt;
  const auto* const bytes = reinterpret_cast<const unsigned char*>(head.data());
  RelayMessage message{static_cast<RelayMessage::Kind>(bytes[0]), boost::endian::load_big_u32(bytes + 1)};
  const uint32_t size = boost::endian::load_big_u32(bytes + 5);
  if (size > kMostReplyBytes) throw Error(Code::limit_exceeded, "a message holds at most 64 MiB");
  message.bytes.resize(size);
  const bool is_whole = co_await fill_from(stream, message.bytes);
  if (!is_whole) co_return std::nullopt;
  co_return message;
}

void Batch::add(RelayMessage::Kind kind, uint32_t number, std::string_view bytes) {
  auto& [head, held] = messages_.emplace_back();
  auto* const room = reinterpret_cast<unsigned char*>(head.data());
  room[0] = static_cast<unsigned char>(kind);
  boost::endian::store_big_u32(room + 1, number);
  boost::endian::store_big_u32(room + 5, bytes.size());
  held = bytes;
}

Task<bool> Batch::send(async::Stream& stream, async::Duration patience) {
  std::vector<std::string_view> parts;
  for (const auto& [head, bytes] : messages_) {
    parts.emplace_back(head.data(), head.size());
    parts.push_back(bytes);
  }
  co_return co_await stream.write(parts, patience);
}

Task<bool> send_message(async::Stream& stream, const RelayMessage& message) {
  Batch batch;
  batch.add(message.kind, message.number, message.bytes);
  co_return co_await batch.send(stream);
}

Fd connect_to_node(int data_dir) { return try_connect_unix(path_of_fd(data_dir) + "/" + kRolloutSocket); }

}  // namespace dsec::net
