#include "base/sockets.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr size_t kMaxPacketFds = 16;

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(kMaxPacketFds * sizeof(int))> bytes{};
};

sockaddr_un address_of(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    throw Error(Code::invalid_argument, "a socket's path holds at most 107 bytes: " + quote(path));
  }
  path.copy(address.sun_path, path.size());
  return address;
}

Fd make_stream_socket() {
  return Fd(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
}

}  // namespace

Fd bind_unix(const std::string& path) {
  const sockaddr_un address = address_of(path);
  Fd socket = make_stream_socket();
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    throw system_error("bind " + path);
  }
  return socket;
}

Fd try_connect_unix(const std::string& path) {
  const sockaddr_un address = address_of(path);
  Fd socket = make_stream_socket();
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0)
    socket.reset();
  return socket;
}

static std::pair<Fd, Fd> make_pair_of(int type) {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_packet_pair() { return make_pair_of(SOCK_SEQPACKET); }
std::pair<Fd, Fd> make_stream_pair() { return make_pair_of(SOCK_STREAM); }

void send_packet(int socket, std::string_view bytes, std::span<const int> fds, size_t most_bytes) {
  if (bytes.size() > most_bytes || fds.size() > kMaxPacketFds) throw system_error("send", EMSGSIZE);
  iovec part{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  Control control;
  if (!fds.empty()) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  check(TEMP_FAILURE_RETRY(::sendmsg(socket, &message, MSG_NOSIGNAL)), "send");
}

Packet receive_packet(int socket, size_t most_bytes) {
  Packet packet{.bytes = std::string(most_bytes, '\0')};
  iovec part{packet.bytes.data(), packet.bytes.size()};
  Control control;
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  packet.bytes.resize(check(TEMP_FAILURE_RETRY(::recvmsg(socket, &message, MSG_CMSG_CLOEXEC)), "receive"));
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    std::vector<int> fds((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(fds.data(), CMSG_DATA(header), fds.size() * sizeof(int));
    for (const int fd : fds) packet.fds.emplace_back(fd);
  }
  // The kernel drops the descriptors that it has no room for, and says only this.
  if ((message.msg_flags & MSG_CTRUNC) != 0) throw system_error("receive descriptors", EMFILE);
  return packet;
}

}  // namespace dsec
