#include "cluster/link.h"

#include <fmt/format.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <boost/asio/ip/tcp.hpp>

#include "async/alarm.h"
#include "http/message_reader.h"
#include "http/tcp_peer.h"

namespace dsec::cluster {
namespace {

using async::Clock;
using async::Task;
using namespace std::chrono_literals;

constexpr auto kHandshakePatience = 10s;  // A node whose loop is busy takes its connections late.
constexpr auto kLongestTurn = 100ms;
constexpr auto kProbesPatience = 2s;
constexpr auto kLongestIdle = 60s;
constexpr auto kLinksPeerTimeout = 60s;
constexpr size_t kIdleBufferBytes = 4 * kKiB;
constexpr size_t kMostAnswerBytes = kGiB;

}  // namespace

struct LinkConnection {
  LinkConnection(async::Loop& loop, Fd socket, size_t& all) : count(all), stream(loop, std::move(socket)) {
    ++count;
  }
  LinkConnection(const LinkConnection&) = delete;
  LinkConnection& operator=(const LinkConnection&) = delete;
  ~LinkConnection() { --count; }

  size_t& count;
  async::Stream stream;
  boost::beast::flat_buffer received;
  Clock::time_point idle_since;
};

Fd begin_connecting(const std::string& address, uint16_t port) {
  const boost::asio::ip::tcp::endpoint place(boost::asio::ip::make_address(address), port);
  Fd socket(::socket(place.protocol().family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return {};
  http::tune_tcp(socket.get(), kLinksPeerTimeout);
  if (::connect(socket.get(), place.data(), place.size()) < 0 && errno != EINPROGRESS) return {};
  return socket;
}

Link::Link(Links& all, const Member& member)
    : all_(all), node_(member.id), address_(member.address), port_(member.port), place_(member.place()) {}

Link::~Link() = default;

void Link::cut() {
  for (LinkConnection* const connection : busy_) connection->stream.abort();
  close_idle(Clock::time_point::max());
}

void Link::close_idle(Clock::time_point if_since) {
  while (!idle_.empty() && idle_.front()->idle_since < if_since) idle_.pop_front();
}

// One that the node has closed must not be given a request, of which nobody could then say whether it ran.
std::unique_ptr<LinkConnection> Link::take_idle() {
  while (!idle_.empty()) {
    std::unique_ptr<LinkConnection> connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->stream.is_quiet()) return connection;
  }
  return nullptr;
}

void Link::keep_idle(std::unique_ptr<LinkConnection> connection) {
  if (all_.connections_ > all_.most_ || all_.is_stopped_.is_set()) return;
  if (connection->received.capacity() > kIdleBufferBytes) connection->received.shrink_to_fit();
  connection->idle_since = Clock::now();
  idle_.push_back(std::move(connection));
}

std::shared_ptr<Link> Links::to(const Member& member) {
  std::shared_ptr<Link>& link = links_[member.id];
  if (link && link->address_ == member.address && link->port_ == member.port) return link;
  if (link) link->cut();
  return link = std::make_shared<Link>(*this, member);
}

void Links::make_room() {
  if (connections_ < most_) return;
  Link& richest = *std::ranges::max_element(links_, {}, [](const auto& item) {
                     return item.second->idle_.size();
                   })->second;
  if (!richest.idle_.empty()) richest.idle_.pop_front();
}

Task<> Links::close_idle_ones() {
  while (!is_stopped_.is_set()) {
    co_await is_stopped_.wait(kLongestIdle / 2);
    for (const auto& [id, link] : links_) link->close_idle(Clock::now() - kLongestIdle);
    std::erase_if(
        links_, [](const auto& item) { return item.second.use_count() == 1 && item.second->idle_.empty(); });
  }
}

void Links::stop() {
  is_stopped_.set();
  for (const auto& [id, link] : links_) link->cut();
}

struct Call::Response : http::MessageReader<false> {
  using MessageReader::MessageReader;
};

Call::Call(std::shared_ptr<Link> link) : link_(std::move(link)) {}

Call::~Call() {
  if (!connection_) return;
  link_->busy_.erase(connection_.get());
  const bool is_whole = is_all_sent_ && is_read() && !connection_->stream.is_broken();
  if (is_whole && response_->parser().get().result_int() == 101) return;
  if (!is_whole) {
    connection_->stream.reset_on_close(true);  // A close would wait behind unsent bytes.
    return;
  }
  const bool may_be_kept = response_->parser().keep_alive() && connection_->received.size() == 0;
  response_.reset();
  if (may_be_kept) link_->keep_idle(std::move(connection_));
}

LinkFailure Call::failure(std::string_view what) const {
  const char* const objection = connection_ ? connection_->stream.tls_objection() : nullptr;
  return {fmt::format("the node {} at {} {}{}{}", link_->node_, link_->place_, what,
                      objection != nullptr ? ": " : "", objection != nullptr ? objection : ""),
          has_sent_, objection != nullptr};
}

Task<> Call::connect(bool is_probe) {
  const auto is_barred = [&] {
    return is_aborted_ || link_->all_.is_stopped_.is_set() || (link_->is_silent && !is_probe);
  };
  if (is_barred()) throw failure("does not answer");
  std::array<async::Turnstile::Place, 2> turns;
  const std::array turnstiles{&link_->handshakes_, &link_->all_.handshakes_};
  connection_ = link_->take_idle();
  for (size_t index = 0; index < turns.size() && !connection_ && !is_probe; ++index) {
    turns[index] = co_await turnstiles[index]->enter();
    if (is_barred()) throw failure("does not answer");
    connection_ = link_->take_idle();
  }
  if (connection_) co_return void(link_->busy_.insert(connection_.get()));

  // A node that doesn't answer must not hold up the others.
  const async::Alarm giving_way(link_->all_.loop_, Clock::now() + kLongestTurn,
                                [&turns] { turns[1].reset(); });
  link_->all_.make_room();
  Fd socket = begin_connecting(link_->address_, link_->port_);
  if (!socket) throw failure(system_error("is out of reach").what());
  connection_ =
      std::make_unique<LinkConnection>(link_->all_.loop_, std::move(socket), link_->all_.connections_);
  link_->busy_.insert(connection_.get());
  const Clock::time_point deadline = Clock::now() + (is_probe ? kProbesPatience : kHandshakePatience);
  bool is_linked = false;
  try {
    is_linked = co_await connection_->stream.connect_tls(link_->all_.tls_, deadline);
  } catch (const Error&) {
    throw failure("does not answer");
  }
  if (!is_linked) throw failure("takes no connection");
}

Task<bool> Call::send(std::string_view first, std::string_view second, std::string_view third) {
  has_sent_ = true;
  std::array<std::string_view, 3> parts{first, second, third};
  co_return co_await connection_->stream.write(parts);
}

Task<> Call::receive(async::Duration patience) {
  bool has_more = false;
  try {
    has_more = co_await response_->receive(patience);
  } catch (const Error&) {
    throw failure("does not answer");
  }
  if (!has_more) throw failure("was cut off in the middle of the call");
}

size_t Call::parse(std::span<char> room) {
  boost::beast::error_code error;
  const size_t count = response_->parse(room, error);
  if (error) throw failure("did not answer in HTTP");
  return count;
}

Task<int> Call::read_status(bool is_for_head, async::Duration patience) {
  response_ = std::make_unique<Response>(connection_->stream, connection_->received);
  response_->parser().skip(is_for_head);
  for (parse({}); !response_->parser().is_header_done(); parse({})) co_await receive(patience);
  co_return static_cast<int>(response_->parser().get().result_int());
}

std::string_view Call::header(std::string_view name) const { return response_->parser().get()[name]; }

std::optional<uint64_t> Call::body_size() const {
  if (is_read()) return 0;
  const auto size = response_->parser().content_length();
  return size ? std::optional(*size) : std::nullopt;
}

bool Call::is_read() const { return response_ && response_->parser().is_done(); }

Task<size_t> Call::read_body(std::span<char> buffer, async::Duration patience) {
  for (;;) {
    if (const size_t count = parse(buffer); count > 0 || is_read()) co_return count;
    co_await receive(patience);
  }
}

Task<std::string> Call::read_whole_body(async::Duration patience) {
  const std::optional<uint64_t> size = body_size();
  std::string body;
  for (size_t filled = 0; !is_read(); body.resize(filled)) {
    if (size.value_or(filled) > kMostAnswerBytes) throw failure("gave an answer of over 1 GiB");
    body.resize(size.value_or(filled + http::kMaxBodyReadBytes));
    while (filled < body.size() && !is_read()) {
      const size_t count = co_await read_body(std::span(body).subspan(filled), patience);
      filled += count;
    }
  }
  co_return body;
}

async::Stream& Call::switch_protocol(std::string& read_beyond) {
  read_beyond.assign(static_cast<const char*>(connection_->received.data().data()),
                     connection_->received.size());
  return connection_->stream;
}

void Call::abort() {
  is_aborted_ = true;
  if (connection_) connection_->stream.abort();
}

}  // namespace dsec::cluster
