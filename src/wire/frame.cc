#include "wire/frame.h"

#include <endian.h>

#include <cstring>

#include "base/error.h"
#include "base/fd.h"

namespace dsec::wire {

HeaderBytes encode_header(Type type, size_t length) {
  HeaderBytes bytes{static_cast<char>(kVersion), static_cast<char>(type)};
  const uint32_t little = htole32(length);
  std::memcpy(&bytes[4], &little, sizeof little);
  return bytes;
}

Header decode_header(const HeaderBytes& bytes, size_t max_length) {
  if (bytes[0] != kVersion) {
    throw Error(Code::internal, "a frame has the unknown version " + std::to_string(bytes[0]));
  }
  uint32_t little = 0;
  std::memcpy(&little, &bytes[4], sizeof little);
  const Header header{static_cast<Type>(bytes[1]), le32toh(little)};
  if (header.length > max_length) {
    throw Error(Code::internal, "a frame of " + std::to_string(header.length) + " bytes is too long");
  }
  return header;
}

std::string frame_bytes(Type type, std::string_view payload) {
  const HeaderBytes header = encode_header(type, payload.size());
  return std::string(header.data(), header.size()).append(payload);
}

void send(int fd, Type type, std::string_view payload) {
  if (payload.size() <= 4 * kKiB) return write_all(fd, frame_bytes(type, payload));
  const HeaderBytes header = encode_header(type, payload.size());
  write_all(fd, {header.data(), header.size()});
  write_all(fd, payload);
}

std::optional<Frame> receive(int fd) {
  HeaderBytes bytes;
  if (read_full(fd, bytes) < bytes.size()) return std::nullopt;
  const Header header = decode_header(bytes, kMaxPayloadBytes);
  Frame frame{header.type, std::string(header.length, '\0')};
  if (read_full(fd, frame.payload) < header.length) return std::nullopt;
  return frame;
}

}  // namespace dsec::wire
