#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <semaphore>
#include <thread>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/reconnect.h"
#include "cli/relay.h"

namespace dsec::cli {
namespace {

// Each takes up to four descriptors, of the 1,024 that a program usually gets. More wait to be accepted.
constexpr int kMostConnections = 240;

struct Ports {
  uint16_t local = 0;
  uint16_t inside = 0;
};

Ports parse_ports(std::string_view word) {
  const auto parts = split(word, ':');
  const auto local = parse_number<uint16_t>(parts.front());
  const auto inside = parse_number<uint16_t>(parts.back());
  if (parts.size() > 2 || !local || !inside || inside == 0) {
    throw Error(Code::invalid_argument, quote(word) + " is not [LOCAL:]PORT, such as 8000 or 8080:80");
  }
  return {*local, *inside};
}

// Returns the port too, which the kernel picks for 0.
std::pair<Fd, uint16_t> listen_on_loopback(uint16_t port) {
  Fd listener(check(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  const int on = 1;
  ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // Connections inherit it.
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(listener.get(), name, size) < 0 || ::listen(listener.get(), SOMAXCONN) < 0) {
    throw Error(Code::invalid_argument,
                fmt::format("can't listen on 127.0.0.1:{}: {}; choose another LOCAL port", port,
                            std::strerror(errno)));
  }
  check(::getsockname(listener.get(), name, &size), "find the port");
  return {std::move(listener), ntohs(address.sin_port)};
}

// Any end but an orderly one is a reset, so that neither side takes cut data for whole.
void serve(const Client& client, const std::string& target, int local) {
  set_reset_on_close(local, true);
  try {
    std::pair<Fd, std::string> tunnel;
    CutFlag cut;
    persist(client, [&](bool) {
      cut = std::make_shared<std::atomic<bool>>();
      tunnel = client
                   .open({.method = "GET",
                          .target = target,
                          .headers = {{"Connection", "Upgrade"}, {"Upgrade", "tcp"}},
                          .tls_cut = cut})
                   .take_over();
    });
    set_reset_on_close(tunnel.first.get(), true);
    if (relay(local, tunnel.first.get(), tunnel.second, *cut)) {
      for (const int socket : {local, tunnel.first.get()}) set_reset_on_close(socket, false);
    } else {
      *cut = true;
    }
  } catch (const std::exception&) {
    const Error error = current_error();
    report(error);
    const std::array last{Code::sandbox_stopped, Code::sandbox_lost, Code::sandbox_crashed,
                          Code::sandbox_not_found};
    if (std::ranges::count(last, error.code()) > 0 || !client.knows_node()) ::_exit(kExitFailure);
  }
}

}  // namespace

int forward_port(const Client& client, const std::string& id, const std::string& ports) {
  const auto [local, inside] = parse_ports(ports);
  if (const auto sandbox = client.call("GET", sandbox_target(id)); !sandbox.at("end_reason").is_null()) {
    throw Error(Code::sandbox_stopped,
                "the sandbox " + id + " has ended: " + text_at(sandbox, "end_message"));
  }
  const auto [listener, port] = listen_on_loopback(local);
  print(fmt::format("127.0.0.1:{}\n", port));

  const std::string target = fmt::format("{}/ports/{}/tunnel", sandbox_target(id), inside);
  const auto room = std::make_shared<std::counting_semaphore<>>(kMostConnections);
  while (true) {
    Fd connection(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection && errno == ECONNABORTED) continue;
    check(connection.get(), "accept a connection");
    room->acquire();
    std::thread([client, target, room, connection = std::move(connection)] {
      serve(client, target, connection.get());
      room->release();
    }).detach();
  }
}

}  // namespace dsec::cli
