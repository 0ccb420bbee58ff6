#include "gateway/gateway.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "base/process.h"
#include "cluster/joining.h"
#include "daemon/cluster_access.h"
#include "daemon/commands.h"
#include "daemon/credentials.h"
#include "daemon/process.h"
#include "daemon/reception.h"
#include "daemon/tcp_listener.h"
#include "http/server.h"

namespace dsec::daemon {
namespace {

constexpr std::chrono::seconds kGatewaysLongestStop(5);

// A gateway has no directory to keep a token or a certificate of its own making in.
struct GatewayEntrances {
  GatewayEntrances(const Config& config, std::optional<int> inherited_socket) try
      : inherited(inherited_socket.value_or(-1)) {
    if (config.cluster.token_file.empty())
      throw Error(Code::invalid_argument,
                  "the config lacks token_file, under [cluster]: a file with the administrator's token");
    if (::access(config.cluster.token_file.c_str(), R_OK) < 0)
      throw Error(Code::invalid_argument, system_error("read " + config.cluster.token_file).what());
    token = read_admin_token(config.cluster.token_file);
    if (!config.tls_key.empty()) tls.emplace(config.tls_certificate, config.tls_key);
    if (inherited_socket) {
      if (::sd_is_socket_inet(*inherited_socket, AF_UNSPEC, SOCK_STREAM, 1, 0) <= 0)
        throw Error(Code::invalid_argument, "--listen-fd must name a TCP socket that listens");
      check(::fcntl(inherited.get(), F_SETFL, O_NONBLOCK), "take a socket over");
      if (config.listen == Config().listen) return;
    }
    for (const std::string& text : config.listen) {
      const ListenUrl& url = urls.emplace_back(parse_listen_url(text));
      if (url.scheme == ListenUrl::Scheme::local)
        throw Error(Code::invalid_argument,
                    "a gateway listens on TCP alone; give it --listen http(s)://HOST:PORT");
      if (url.scheme == ListenUrl::Scheme::https && !tls)
        throw Error(Code::invalid_argument, "for https a gateway needs certificate and key, under [tls]");
    }
  } catch (const Error& error) {
    throw BadConfig(error);
  }

  // Only once it is ready, so that no load balancer sends it a client before.
  void open_to(http::Server& server) {
    if (inherited) server.take_remote_clients(inherited.get(), tls ? &*tls : nullptr);
    for (const ListenUrl& url : urls) {
      const TcpListener& listener = listeners.emplace_back(url);
      const bool has_tls = url.scheme == ListenUrl::Scheme::https;
      for (const Fd& socket : listener.sockets)
        server.take_remote_clients(socket.get(), has_tls ? &*tls : nullptr);
      spdlog::info("dsec {} is a gateway on {}", DSEC_VERSION, listener.url.text());
      if (!has_tls && !listener.is_loopback)
        spdlog::warn("on {} tokens and all data cross the network unencrypted; prefer https://",
                     listener.url.text());
    }
  }

  // The first socket's, as bytes.
  std::string address() const {
    std::string bytes(sizeof(sockaddr_storage), '\0');
    socklen_t size = bytes.size();
    const int socket = inherited ? inherited.get() : listeners.front().sockets.at(0).get();
    check(::getsockname(socket, reinterpret_cast<sockaddr*>(bytes.data()), &size),
          "learn a socket's address");
    return bytes;
  }

  Fd inherited;
  std::string token;
  std::optional<async::TlsContext> tls;
  std::vector<ListenUrl> urls;
  std::list<TcpListener> listeners;
};

async::Task<> run_gateway_until_signal(async::Loop& loop, gateway::Gateway& gateway,
                                       GatewayEntrances& entrances, Reception& reception,
                                       http::Server& server, int signals, std::optional<Error>& failure) {
  for (bool is_ready = false; !is_ready && !wait_readable(signals, {});)
    is_ready = co_await gateway.get_ready(std::chrono::milliseconds(200));
  try {
    entrances.open_to(server);
    reception.open(entrances.address());
    ::sd_notify(0, "READY=1");
    co_await await_signal(loop, signals);
  } catch (const Error& error) {
    failure = error;
  }
  ::sd_notify(0, "STOPPING=1");
  end_within(kGatewaysLongestStop);
  // First, so that clients are cut off and go to another gateway, and aren't told that the nodes have gone.
  server.hang_up();
  reception.close();
  gateway.begin_stopping();
  co_await server.close();
  co_await gateway.leave();
}

}  // namespace

void run_gateway(const Config& config, std::optional<int> listening_socket) {
  GatewayEntrances entrances(config, listening_socket);
  const uint64_t open_files = raise_file_limit();
  const Fd signals = catch_stop_signals();
  ClusterAccess access(config.cluster);
  if (!ClusterAccess::keep_trying([&] { cluster::check_cluster(access.etcd); }, signals.get(), false)) return;

  telemetry::Telemetry telemetry(config.logging, "dsec_gateway_");
  async::Loop loop;
  // Each client may need a link, and those have half of the files. An eighth is kept free: a
  // gateway that couldn't poll would take its nodes for lost.
  http::Limits limits = http_limits(config, open_files);
  limits.connections = open_files * 3 / 8;
  gateway::Gateway gateway(loop, config.cluster, entrances.token, access.etcd, access.tls, open_files / 2,
                           telemetry);
  Reception reception({loop, std::bind_front(&gateway::Gateway::handle, &gateway)}, config);
  http::Server server(loop, std::bind_front(&Reception::handle, &reception), limits);
  std::optional<Error> failure;
  loop.run(run_gateway_until_signal(loop, gateway, entrances, reception, server, signals.get(), failure));
  if (failure) throw Error(*failure);
}

}  // namespace dsec::daemon
