#include "docker/published_ports.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/json/serialize.hpp>
#include <list>

#include "base/text.h"

namespace dsec::docker {
namespace {

constexpr const char* kPortsNote = "docker.ports";
constexpr size_t kMostPorts = 64;
constexpr size_t kMostConnections = 4096;
constexpr size_t kMostConnectionsOfOne = 1024;
constexpr uint16_t kLowestPort = 1024;
constexpr std::chrono::seconds kTimeToDrain(2);

sockaddr_in address_of(const PortBinding& binding) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(binding.host_port)};
  if (::inet_pton(AF_INET, binding.host_address.c_str(), &address.sin_addr) != 1)
    throw unsupported("HostIp " + quote(binding.host_address), "give an IPv4 address");
  return address;
}

Fd listen_for(PortBinding& binding) {
  Fd socket(check(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  sockaddr_in address = address_of(binding);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(socket.get(), generic, size) < 0 || ::listen(socket.get(), SOMAXCONN) < 0) {
    const std::string reason =
        errno == EADDRINUSE ? "port is already allocated" : system_error("bind").what();
    throw Objection(
        500, fmt::format("Bind for {}:{} failed: {}", binding.host_address, binding.host_port, reason));
  }
  check(::getsockname(socket.get(), generic, &size), "learn a socket's port");
  binding.host_port = ntohs(address.sin_port);
  return socket;
}

json::object ports_note_of(const Container& container) {
  return foreign::parse_object(text_at(container.info.at("notes"), kPortsNote), "the note on ports");
}

}  // namespace

void require_publishable(const Settings& settings, const std::vector<PortBinding>& bindings) {
  if (bindings.size() > kMostPorts) throw unsupported("more than 64 published ports");
  for (const PortBinding& binding : bindings) {
    if (settings.publish_address == "none")
      throw unsupported("HostConfig.PortBindings here", "its config has [docker] publish_address = \"none\"");
    const bool is_loopback = ntohl(address_of(binding).sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (!is_loopback && binding.host_address != settings.publish_address &&
        settings.publish_address != "0.0.0.0")
      throw unsupported("HostIp " + quote(binding.host_address),
                        "see [docker] publish_address in its config");
    if (binding.host_port != 0 && binding.host_port < kLowestPort) throw unsupported("a HostPort below 1024");
  }
}

std::vector<PortBinding> published_by(const Container& container) try {
  if (!container.is_running() || container.config.ports.empty()) return {};
  return bindings_from(ports_note_of(container).at("ports"));
} catch (const std::exception&) {  // It was started without Docker's API.
  return {};
}

struct PublishedPorts::Socket {
  Socket(async::Loop& loop, Fd listening, uint16_t inside)
      : fd(std::move(listening)), watch(loop, fd.get()), port(inside) {}

  Fd fd;
  async::Watch watch;
  uint16_t port;
};

struct PublishedPorts::Publication {
  Publication(foreign::Api& administrator, std::string id, int64_t number)
      : sandbox(std::move(id)), run(number), watcher(administrator, false), tunnels(administrator, false) {}

  // shutdown() frees a listener's port at once, while its task still has the descriptor.
  void withdraw() {
    is_withdrawn = true;
    watcher.cancel();
    for (Socket& socket : sockets) {
      ::shutdown(socket.fd.get(), SHUT_RDWR);
      socket.watch.wake(async::Ready::to_read);
    }
  }

  std::string sandbox;
  int64_t run;
  foreign::Api watcher;
  foreign::Api tunnels;
  std::list<Socket> sockets;
  size_t connections = 0;
  bool is_withdrawn = false;
};

void PublishedPorts::open(const std::string& sandbox, int64_t run, std::vector<PortBinding>& bindings) {
  require_publishable(settings_, bindings);
  withdraw(sandbox);
  const auto publication = std::make_shared<Publication>(administrator_, sandbox, run);
  for (PortBinding& binding : bindings)
    publication->sockets.emplace_back(administrator_.loop(), listen_for(binding), binding.port);
  by_sandbox_[sandbox] = publication;
  administrator_.loop().spawn(close_after(publication));
  for (Socket& socket : publication->sockets) administrator_.loop().spawn(accept_from(publication, socket));
}

Task<> PublishedPorts::publish(foreign::Api& api, const Container& container) {
  std::vector<PortBinding> bindings = container.config.ports;
  if (bindings.empty()) co_return;
  // This takes the same right as a connection to a port.
  const Ask probe = ask_sandbox("GET", container.sandbox(), {"notes", kConfigNote});
  co_await api.call(probe);
  const int64_t run = container.runs() + 1;
  // Another start of the same run may have come first.
  const auto found = by_sandbox_.find(container.sandbox());
  if (found != by_sandbox_.end() && found->second->run == run) co_return;
  open(container.sandbox(), run, bindings);
  json::object note;
  note["door"] = door_;
  note["ports"] = to_json(bindings);
  Ask ask = ask_sandbox("PUT", container.sandbox(), {"notes", kPortsNote});
  ask.json.emplace()["text"] = json::serialize(note);
  co_await api.call(ask);
}

void PublishedPorts::withdraw(const std::string& sandbox) {
  if (const auto found = by_sandbox_.extract(sandbox)) found.mapped()->withdraw();
}

void PublishedPorts::restore() { administrator_.loop().spawn(restore_all()); }

Task<> PublishedPorts::restore_all() {
  Ask ask{.method = "GET", .path = {"sandboxes"}};
  ask.query.emplace_back("label", kPublishingLabel + std::string("=true"));
  json::object listing;
  while (listing.empty() && !closing_.is_set()) {
    try {
      listing = co_await administrator_.call(ask);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a gateway may be up before its nodes.
    }
    if (listing.empty()) co_await closing_.wait(std::chrono::seconds(1));
  }
  if (closing_.is_set()) co_return;
  for (json::value& info : listing.at("sandboxes").as_array()) {
    const std::optional<Container> container = as_container(std::move(info.as_object()));
    if (!container || by_sandbox_.contains(container->sandbox())) continue;
    try {
      std::vector<PortBinding> bindings = published_by(*container);
      if (!bindings.empty() && text_at(ports_note_of(*container), "door") == door_)
        open(container->sandbox(), container->runs(), bindings);
    } catch (const Error& error) {
      spdlog::warn("the ports of {} stay closed: {}", container->sandbox(), error.what());
    }
  }
}

void PublishedPorts::close() { closing_.set(); }

Task<> PublishedPorts::close_after(std::shared_ptr<Publication> publication) {
  for (bool goes_on = true; goes_on;) {
    try {
      co_await await_run(publication->watcher, publication->sandbox, "ended", publication->run);
      goes_on = false;
    } catch (const std::exception&) {
      goes_on = current_error().retryable() && current_error().code() != Code::sandbox_lost &&
                !publication->watcher.is_cancelled();
    }
    if (goes_on) co_await closing_.wait(std::chrono::seconds(1));
  }
  if (!publication->is_withdrawn) withdraw(publication->sandbox);
  if (publication->connections > 0) co_await closing_.wait(kTimeToDrain);
  publication->tunnels.cancel();
}

Task<> PublishedPorts::accept_from(std::shared_ptr<Publication> publication, Socket& socket) {
  while (!publication->is_withdrawn) {
    const int connection = ::accept4(socket.fd.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
      administrator_.loop().spawn(forward(publication, socket.port, connection));
      co_await async::yield();
    } else if (errno == EAGAIN) {
      co_await socket.watch.wait(async::Ready::to_read);
    } else {
      co_await async::sleep_for(std::chrono::milliseconds(20));
    }
  }
}

Task<> PublishedPorts::forward(std::shared_ptr<Publication> publication, uint16_t port, int connection) {
  Fd socket(connection);
  if (connections_ >= kMostConnections || publication->connections >= kMostConnectionsOfOne) co_return;
  ++connections_;
  ++publication->connections;
  try {
    async::Stream stream(administrator_.loop(), std::move(socket));
    const Ask ask = ask_sandbox("GET", publication->sandbox, {"ports", std::to_string(port), "tunnel"});
    co_await publication->tunnels.tunnel(ask, stream);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the connection just ends.
  }
  --connections_;
  --publication->connections;
}

}  // namespace dsec::docker
