#include "net/client.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/spawn_helper.h"
#include "net/proxy.h"

namespace dsec::net {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 60s;  // The kernel's lock on links may be long in coming.

Error gone() {
  return {Code::network_unavailable, "dsec-gateway, which carries sandboxes' traffic, has ended"};
}

Fd process_at(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ? Fd() : try_open_pidfd(peer.pid);
}

std::string await_answer(int socket) {
  if (!wait_readable(socket, kPatience)) {
    // Or it could still do what the node now reports as not done. The next one gets the stored rules.
    if (const Fd process = process_at(socket)) kill_process(process.get());
    throw gone();
  }
  const auto frame = wire::receive(socket);
  if (!frame) throw gone();
  if (frame->type == wire::Type::failure) throw wire::decode_failure(frame->payload);
  return frame->payload;
}

Reply exchange(int socket, const Request& request, int descriptor) {
  try {
    send_packet(socket, "?", std::span(&descriptor, descriptor < 0 ? 0 : 1));
    wire::send(socket, wire::Type::data, wire::encode(request));
    return wire::decode<Reply>(await_answer(socket));
  } catch (const Error& error) {
    if (error.os_error() == EPIPE || error.os_error() == ECONNRESET) throw gone();
    throw;
  }
}

}  // namespace

Client::Client(const std::string& data_dir, const Settings& settings, std::function<void(pid_t)> place)
    : layer_mounts_(data_dir + "/mounts"),
      data_dir_(open_at(AT_FDCWD, data_dir, O_PATH | O_DIRECTORY)),
      greeting_{.sandbox_addresses = to_string(settings.addresses),
                .proxy = proxy_url_of(settings),
                .no_proxy = proxy_exceptions_of(settings),
                .pypi_index = settings.pypi_index.value_or("https://pypi.org/simple/"),
                .pypi_ca_file = settings.pypi_ca_file},
      place_(std::move(place)) {
  for (const Range& range : settings.closed) greeting_.closed.push_back(to_string(range));
}

std::string Client::socket_path() const { return path_of_fd(data_dir_.get()) + "/gateway.sock"; }

Fd Client::try_connect() const {
  Fd socket = try_connect_unix(socket_path());
  if (!socket && errno != ECONNREFUSED && errno != ENOENT) throw system_error("reach dsec-gateway");
  if (socket) set_nonblocking(socket.get(), false);
  return socket;
}

Client::Session Client::join(const std::vector<std::string>& ids) const {
  Session session{try_connect()};
  if (!session.lifeline) return session;
  session.process = process_at(session.lifeline.get());
  Request request = greeting_;
  request.ids = ids;
  try {
    session.ids = exchange(session.lifeline.get(), request, data_dir_.get()).ids;
  } catch (const Error& error) {
    if (error.what() != std::string_view(gone().what())) throw;
    return {};  // It was on its way out.
  }
  return session;
}

Client::Session Client::start() const {
  require_usable_proxy(greeting_.proxy);
  ::unlink(socket_path().c_str());
  Pipe status = make_pipe();
  static_assert(kListenerFd == kFirstHelperFd && kStartFd == kFirstHelperFd + 1);
  const pid_t pid = spawn_helper({sibling_program("dsec-gateway"), layer_mounts_}, own_environment(),
                                 {bind_unix(socket_path()).get(), status.write.get()});
  status.write.reset();
  const Fd process = try_open_pidfd(pid);
  std::thread([pid] { TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0)); }).detach();
  const OnFailure undo([&] { kill_process(process.get()); });
  await_answer(status.read.get());
  place_(pid);
  Session session = join({});
  if (!session.lifeline) throw gone();
  return session;
}

Reply Client::ask(const Request& request, int descriptor) const {
  const Fd socket = try_connect();
  if (!socket) throw gone();
  return exchange(socket.get(), request, descriptor);
}

}  // namespace dsec::net
