#include "trunk/trunk.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/sockets.h"

namespace dsec::trunk {
namespace {

constexpr size_t kMostPayload = 64 * kKiB;
constexpr size_t kMostOutgoing = 256 * kKiB;  // Then no call is read until the line has taken some.

// Both ends are x86-64.
struct Header {
  uint8_t version = 1;
  Signal signal{};
  uint16_t zero = 0;
  uint32_t stream = 0;
  uint32_t length = 0;
};

std::string frame_of(Signal signal, uint32_t stream, std::string_view payload) {
  const Header header{.signal = signal, .stream = stream, .length = static_cast<uint32_t>(payload.size())};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
}

Error nonsense() { return {Code::sandbox_crashed, "the guest has garbled its line to the host"}; }

void reset_on_close(int socket) {
  const linger at_once{.l_onoff = 1};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace

void Trunk::set_line(int line) {
  line_ = line;
  incoming_.clear();
}

void Trunk::carry(Fd call, wire::Type type, bool is_brief) {
  do {
    ++last_id_;
  } while (last_id_ == 0 || streams_.contains(last_id_));
  streams_.emplace(last_id_, Stream{std::move(call), type, is_brief});
  queue(Signal::open, last_id_, std::string(1, static_cast<char>(type)));
}

void Trunk::queue(Signal signal, uint32_t stream, std::string_view payload) {
  if (stream != 0 && signal <= Signal::finish) ++demands_;
  outgoing_ += frame_of(signal, stream, payload);
}

void Trunk::speak() { sayable_ = SIZE_MAX; }

void Trunk::speak(Signal first, std::string_view payload) {
  outgoing_.insert(std::min(sayable_, outgoing_.size()), frame_of(first, 0, payload));
  speak();
}

void Trunk::close_calls() {
  for (auto& [id, stream] : std::exchange(streams_, {})) end(id, stream, false);
}

void Trunk::forget_calls() {
  for (const auto& [id, stream] : std::exchange(streams_, {})) reset_on_close(stream.socket.get());
  outgoing_.clear();
}

bool Trunk::carries_brief_call() const {
  return std::ranges::any_of(streams_, [](const auto& each) { return each.second.is_brief; });
}

bool Trunk::may_read(const Stream& stream) const {
  return stream.credit > 0 && !stream.has_read_all && !stream.is_closed && outgoing_.size() < kMostOutgoing;
}

void Trunk::watch_line(Polls& polls) const {
  polls.watch(line_, outgoing_.empty() || sayable_ == 0 ? POLLIN : POLLIN | POLLOUT);
}

void Trunk::watch(Polls& polls) const {
  watch_line(polls);
  for (const auto& [id, stream] : streams_) {
    const int events = (may_read(stream) ? POLLIN : 0) | (stream.undelivered.empty() ? 0 : POLLOUT);
    // The agent must hear at once that a caller has left, even one whose input it has not been taking.
    const bool minds_hangup = side_ == Side::host && !stream.is_tcp && stream.credit == 0;
    if (events != 0 || minds_hangup) polls.watch(stream.socket.get(), static_cast<short>(events));
  }
}

void Trunk::advance(const Polls& polls) {
  for (auto each = streams_.begin(); each != streams_.end();) {
    auto& [id, stream] = *each;
    const short events = polls.events(stream.socket.get());
    const bool goes_on = events == 0 || (deliver(id, stream) && collect(id, stream, events));
    each = goes_on ? std::next(each) : streams_.erase(each);
  }
  advance_line(polls);  // Last, or a new socket could inherit a closed one's events.
}

void Trunk::advance_line(const Polls& polls) {
  if ((polls.events(line_) & ~POLLOUT) != 0) receive();
  flush();
}

void Trunk::flush() {
  size_t sent = 0;
  for (const size_t most = std::min(sayable_, outgoing_.size()); line_ >= 0 && sent < most;) {
    const ssize_t count = ::write(line_, &outgoing_[sent], most - sent);
    if (count <= 0) break;
    sent += count;
  }
  outgoing_.erase(0, sent);
  if (sayable_ != SIZE_MAX) sayable_ -= sent;
  if (sent > 0 && outgoing_.empty() && streams_.empty()) outgoing_.shrink_to_fit();
}

// Drops what comes before the frame that is sought. False if that has not come yet.
bool Trunk::find_sought(std::string_view& bytes) {
  if (!sought_) return true;
  const std::string start = frame_of(*sought_, 0, std::string(kHelloBytes, ' ')).substr(0, sizeof(Header));
  const size_t at = bytes.find(start);
  if (at != std::string_view::npos) sought_.reset();
  bytes.remove_prefix(sought_ ? bytes.size() - std::min(bytes.size(), start.size()) : at);
  return !sought_;
}

void Trunk::receive() {
  std::array<char, 16 * kKiB> buffer;
  // A guest's port gives a page at a time.
  for (ssize_t count = 0;
       incoming_.size() < 2 * kMostPayload && (count = ::read(line_, buffer.data(), buffer.size())) > 0;) {
    incoming_.append(buffer.data(), count);
  }
  std::string_view rest = incoming_;
  for (Header header; find_sought(rest) && rest.size() >= sizeof header;
       rest.remove_prefix(sizeof header + header.length)) {
    std::memcpy(&header, rest.data(), sizeof header);
    if (header.version != Header().version || header.length > kMostPayload) throw nonsense();
    if (rest.size() < sizeof header + header.length) break;
    take(header.signal, header.stream, rest.substr(sizeof header, header.length));
  }
  incoming_ = std::string(rest);
}

void Trunk::take(Signal signal, uint32_t id, std::string_view payload) {
  if (id == 0) return owner_.take(signal, payload);
  if (signal == Signal::open && side_ == Side::guest) {
    if (payload.empty()) throw nonsense();
    const auto type = static_cast<wire::Type>(payload[0]);
    Fd socket = owner_.open_call(type);
    if (socket) return void(streams_.emplace(id, Stream{std::move(socket), type}));
    return queue(Signal::close, id);
  }
  const auto found = streams_.find(id);
  if (found == streams_.end()) return;  // This end has closed it meanwhile.
  if (found->second.type < wire::Type::read_changes) ++replies_;
  if (!take(signal, found->second, payload) || !deliver(id, found->second)) streams_.erase(found);
}

bool Trunk::take(Signal signal, Stream& stream, std::string_view payload) {
  switch (signal) {
    case Signal::data:
      if (stream.undelivered.size() + stream.owed + payload.size() > kWindowBytes) throw nonsense();
      if (!stream.is_broken) stream.undelivered += payload;
      return true;
    case Signal::credit:
      if (payload.size() != sizeof(uint64_t)) throw nonsense();
      stream.credit += std::min(wire::decode<Credit>(payload).bytes, kWindowBytes - stream.credit);
      return true;
    case Signal::swap:
      if (stream.type != wire::Type::connect || std::exchange(stream.is_tcp, true)) throw nonsense();
      stream.socket = owner_.swap_for_connection(stream.socket.get());
      stream.has_read_all = !stream.socket;
      stream.is_broken = !stream.socket;
      return true;
    case Signal::finish:
      stream.has_all = true;
      return true;
    case Signal::close:
      stream.is_closed = true;
      return true;
    case Signal::reset:
      stream.is_closed = true;
      if (stream.is_tcp) reset_on_close(stream.socket.get());
      return true;
    default:
      throw nonsense();
  }
}

bool Trunk::deliver(uint32_t id, Stream& stream) {
  if (!stream.undelivered.empty()) {
    const ssize_t count =
        ::send(stream.socket.get(), stream.undelivered.data(), stream.undelivered.size(), MSG_NOSIGNAL);
    stream.is_broken = count < 0 && errno != EAGAIN;
    stream.undelivered.erase(0, stream.is_broken ? SIZE_MAX : std::max<ssize_t>(count, 0));
    stream.owed += std::max<ssize_t>(count, 0);
    if (stream.undelivered.empty()) stream.undelivered.shrink_to_fit();
  }
  // What a caller sent before it hung up is of no use to an agent that isn't reading.
  if (stream.is_closed) return !stream.undelivered.empty() && (side_ == Side::host || stream.is_tcp);
  if (stream.owed >= kWindowBytes / 4)
    queue(Signal::credit, id, wire::encode(Credit{std::exchange(stream.owed, 0)}));
  if (stream.has_all && stream.undelivered.empty() && !std::exchange(stream.has_passed_end_on, true))
    ::shutdown(stream.socket.get(), SHUT_WR);
  if (stream.has_read_all && (stream.is_broken || stream.has_passed_end_on))
    return end(id, stream, !stream.is_broken);
  return true;
}

bool Trunk::collect(uint32_t id, Stream& stream, short events) {
  if (!may_read(stream)) {
    const bool has_left = side_ == Side::host && !stream.is_tcp && (events & POLLHUP) != 0;
    return has_left && stream.credit == 0 ? end(id, stream, true) : true;
  }
  if ((events & ~POLLOUT) == 0) return true;
  Packet packet;
  try {
    packet = receive_packet(stream.socket.get(), std::min(stream.credit, kMostPayload));
  } catch (const Error& error) {
    return error.os_error() == EAGAIN || end(id, stream, false);
  }
  if (side_ == Side::guest && stream.type == wire::Type::connect && packet.fds.size() == 1) {
    stream.socket = std::move(packet.fds[0]);
    stream.is_tcp = true;
    set_nonblocking(stream.socket.get(), true);
    queue(Signal::swap, id);
  } else if (!packet.bytes.empty()) {
    stream.credit -= packet.bytes.size();
    queue(Signal::data, id, packet.bytes);
  } else if (stream.is_tcp && !stream.is_broken && !stream.has_passed_end_on) {
    stream.has_read_all = true;
    queue(Signal::finish, id);
  } else {
    return end(id, stream, !stream.is_broken);
  }
  return true;
}

bool Trunk::end(uint32_t id, Stream& stream, bool is_orderly) {
  if (!is_orderly && stream.is_tcp) reset_on_close(stream.socket.get());
  queue(is_orderly ? Signal::close : Signal::reset, id);
  return false;
}

}  // namespace dsec::trunk
