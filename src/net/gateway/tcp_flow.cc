#include "net/gateway/tcp_flow.h"

#include <fmt/format.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "async/pump.h"
#include "base/error.h"
#include "base/units.h"
#include "net/gateway/http_guard.h"
#include "net/gateway/index_server.h"
#include "net/gateway/model_relay.h"
#include "net/gateway/own_server.h"
#include "net/gateway/tls_name.h"
#include "net/messages.h"

namespace dsec::net {
namespace {

using async::Task;
using boost::beast::flat_buffer;

constexpr std::chrono::seconds kDialPatience(60);
constexpr std::chrono::seconds kPatienceWithOthersLeft(3);
constexpr std::chrono::seconds kHandshakePatience(8);
constexpr std::chrono::seconds kNamingPatience(120);
constexpr size_t kFirstReadBytes = 4 * kKiB;
constexpr size_t kMaxHelloBytes = 64 * kKiB;
constexpr int kUnsentBytes = 512 * kKiB;
constexpr int kKeepAliveSeconds = 60;
constexpr uint16_t kHttpPort = 80;
constexpr uint16_t kHttpsPort = 443;

void tune(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);  // The ends have gathered what they wanted to.
  // With short queues the bytes are still in the cache when they are read, and a stalled flow holds less.
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kUnsentBytes);
  // A client's own probes end here, and a model may think for longer than a NAT on the way remembers.
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds);
}

// An errno, or 0. EINPROGRESS until there is an answer.
int try_connect(int socket, const Endpoint& server) {
  const sockaddr_in address = to_sockaddr(server);
  if (::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return 0;
  return errno == EALREADY ? EINPROGRESS : errno;
}

std::string_view view_of(const flat_buffer& buffer) {
  return {static_cast<const char*>(buffer.data().data()), buffer.size()};
}

std::string_view status_in(std::string_view answer) {
  constexpr std::string_view kStart = "HTTP/1.1 ";
  return answer.starts_with("HTTP/1.") && answer.size() > kStart.size() ? answer.substr(kStart.size(), 3)
                                                                        : "";
}

Task<size_t> read_more(async::Stream& stream, flat_buffer& received) {
  const std::span room(static_cast<char*>(received.prepare(kFirstReadBytes).data()), kFirstReadBytes);
  size_t count = 0;
  try {
    count = co_await stream.read_some(room, kNamingPatience);
  } catch (const Error& error) {
    if (error.code() != Code::deadline_exceeded) throw;
    throw Error(Code::invalid_argument, "the client named no host in two minutes");
  }
  received.commit(count);
  co_return count;
}

}  // namespace

void TcpFlow::take_client(Fd socket) {
  if (client_ || !is_syn_answered_) return;
  tune(socket.get());
  // What is still unsent when the sandbox ends must not reach the next one with its address.
  set_option(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, static_cast<int>(link_->index));
  client_.emplace(shared_.loop, std::move(socket));
  client_->reset_on_close(true);  // So that a gateway that is killed doesn't fake an orderly end.
  has_client_.set();
}

void TcpFlow::turn_away(Unreachable why) {
  if (!std::exchange(is_syn_answered_, true))
    shared_.site.send(why == Unreachable::port ? reset_for(syn_) : unreachable_for(syn_, why));
}

void TcpFlow::interrupt() {
  if (client_) client_->abort();
  if (server_) server_->abort();
  if (dialling_ != nullptr) dialling_->wake(async::Ready::to_write);
  has_client_.set();
}

// A proxy takes plain HTTP only as requests. And a forbidden name could be asked for at its real address.
bool TcpFlow::looks_inside() const {
  const uint16_t port = ends_.destination.port;
  return must_name_host_ || (way_ == Way::through_proxy && port == kHttpPort) ||
         (link_->policy.forbids_names() && (port == kHttpPort || port == kHttpsPort));
}

// A node that is away is no refusal to record. The worker's client tries again.
Task<> TcpFlow::dial_node() {
  Fd socket = connect_to_node(shared_.data_dir.get());
  if (!socket) {
    turn_away(Unreachable::port);
    co_return cut();
  }
  const RelayMessage greeting{RelayMessage::Kind::worker, 0, link_->id};
  co_await send_message(server_.emplace(shared_.loop, std::move(socket)), greeting);
}

Task<> TcpFlow::dial() {
  if (way_ == Way::to_index || way_ == Way::to_model) {
    const auto answer = way_ == Way::to_index ? answer_index_call : relay_model_call;
    server_.emplace(shared_.loop, connect_to_own_server(shared_, link_, answer));
    co_return;
  }
  if (way_ == Way::to_api) co_return co_await dial_node();
  int error = 0;
  for (const Endpoint& server : servers_) {
    Fd socket = make_socket();
    tune(socket.get());
    const auto deadline =
        async::Clock::now() + (&server == &servers_.back() ? kDialPatience : kPatienceWithOthersLeft);
    if (error = try_connect(socket.get(), server); error == EINPROGRESS) {
      async::Watch watch(shared_.loop, socket.get());
      dialling_ = &watch;
      while (!is_cut_ && error == EINPROGRESS) {
        const bool in_time = co_await watch.wait(async::Ready::to_write, deadline - async::Clock::now());
        error = in_time ? try_connect(socket.get(), server) : ETIMEDOUT;
      }
      dialling_ = nullptr;
    }
    if (is_cut_) co_return;
    if (error != 0) continue;
    server_.emplace(shared_.loop, std::move(socket));
    co_return server_->reset_on_close(true);
  }
  give_up(error);
}

Task<> TcpFlow::open_tunnel() {
  if (way_ != Way::through_proxy) co_return;
  Task<> asking = ask_for_tunnel(*server_, fmt::format("{}:{}", host_, ends_.destination.port),
                                 shared_.proxy ? shared_.proxy->authorization : "");
  co_await std::move(asking);
}

Task<> TcpFlow::carry() {
  const bool is_checked = looks_inside();
  is_named_ = !is_checked;
  co_await dial();
  if (!is_cut_ && !is_checked) co_await open_tunnel();
  if (is_cut_) co_return;
  is_syn_answered_ = true;
  shared_.site.send(repeat_of(syn_));
  co_await has_client_.wait(kHandshakePatience);
  if (!client_) refuse(Refusal::Cause::unreachable, "the connection was not completed");
  if (is_cut_) co_return;

  if (!is_checked || way_ != Way::through_proxy) begin_answers();
  try {
    const flat_buffer nothing;
    Task<bool> sending = is_checked ? send_checked() : send_rest(nothing);
    const bool is_all_sent = co_await std::move(sending);
    if (client_->is_broken()) cut();
    if (is_all_sent) co_await server_->finish_writing();
    // With nobody reading, this is how a client that has gone altogether is noticed.
    client_->on_hangup([this] {
      if (!answers_are_over_.is_set()) cut();
    });
  } catch (const std::exception&) {
    const Error error = current_error();
    refuse(error.fault() == Fault::request ? Refusal::Cause::rules : Refusal::Cause::unreachable,
           error.what());
  }
  if (has_begun_answers_) co_await answers_are_over_.wait();
  if (is_cut_ || server_->is_broken()) co_return;
  client_->reset_on_close(false);
  server_->reset_on_close(false);
}

Task<bool> TcpFlow::send_checked() {
  flat_buffer received;
  const size_t count = co_await read_more(*client_, received);
  if (count == 0) co_return true;
  const char first = view_of(received).front();
  if (first == TlsName::kFirstByte) co_return co_await send_tls(received);
  if (first >= 'A' && first <= 'Z') co_return co_await send_http(received);
  if (!accept_name("")) co_return false;
  co_await open_tunnel();
  is_named_ = true;
  begin_answers();
  co_return co_await send_rest(received);
}

Task<bool> TcpFlow::send_tls(flat_buffer& received) {
  std::optional<TlsName> reader(std::in_place);
  std::optional<std::string> name = reader->feed(view_of(received));
  while (!name && received.size() < kMaxHelloBytes) {
    const size_t count = co_await read_more(*client_, received);
    if (count == 0) co_return true;
    name = reader->feed(view_of(received).substr(received.size() - count));
  }
  reader.reset();
  if (!accept_name(name.value_or(""))) co_return false;
  co_await open_tunnel();
  is_named_ = true;
  begin_answers();
  co_return co_await send_rest(received);
}

Task<bool> TcpFlow::send_http(flat_buffer& received) {
  is_http_ = true;
  HttpGuard guard{*client_, *server_, link_->turns};
  guard.accept_name = [this](const std::string& name) {
    if (!accept_name(name)) return false;
    is_named_ = true;
    begin_answers();
    return true;
  };
  guard.has_switched = [this] { return has_switched(); };
  if (way_ == Way::through_proxy && shared_.proxy) {
    const uint16_t port = ends_.destination.port;
    guard.origin = port == kHttpPort ? "http://" + host_ : fmt::format("http://{}:{}", host_, port);
    guard.authorization = shared_.proxy->authorization;
  }
  co_return co_await guard.run(received);
}

Task<bool> TcpFlow::send_rest(const flat_buffer& received) {
  async::Pump pump(*client_, *server_, &link_->turns);
  co_return co_await pump.run(view_of(received));
}

Task<bool> TcpFlow::has_switched() {
  co_await has_answer_.wait();
  co_return is_switched_;
}

void TcpFlow::begin_answers() {
  if (!std::exchange(has_begun_answers_, true)) shared_.loop.spawn(pass_answers());
}

Task<> TcpFlow::pass_answers() {
  constexpr auto kProxyFailures = std::to_array<std::string_view>({"403", "407", "502", "503", "504"});
  try {
    std::string first(kFirstReadBytes, '\0');
    const size_t count = co_await server_->read_some(first);
    first.resize(count);
    const std::string_view status = status_in(first);
    is_switched_ = status == "101";
    if (way_ == Way::through_proxy && is_http_ && std::ranges::count(kProxyFailures, status) > 0)
      note(Refusal::Cause::unreachable, fmt::format("the node's proxy answered {}", status));
    has_answer_.set();
    if (count > 0 && !is_named_)
      accept_name("");  // The server speaks first, so this is neither TLS nor HTTP.
    async::Pump pump(*server_, *client_, &link_->turns);
    const bool is_delivered = co_await pump.run(first);
    if (!is_delivered || server_->is_broken()) cut();
    co_await client_->finish_writing();
  } catch (const std::exception& error) {
    refuse(Refusal::Cause::unreachable, error.what());
  }
  has_answer_.set();
  answers_are_over_.set();
}

}  // namespace dsec::net
