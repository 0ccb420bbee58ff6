#include "daemon/entrances.h"

#include <spdlog/spdlog.h>

#include "daemon/credentials.h"

namespace dsec::daemon {

using Scheme = ListenUrl::Scheme;

Entrances::Entrances(const Config& config) {
  std::vector<std::string> tls_hosts;
  for (const std::string& text : config.listen) {
    const ListenUrl url = parse_listen_url(text);
    if (url.scheme == Scheme::local) {
      local_.emplace_back(url.place);
    } else {
      remote_.emplace_back(url);
    }
    if (url.scheme == Scheme::https) tls_hosts.push_back(url.place);
  }
  if (!tls_hosts.empty()) {
    const TlsFiles files = config.tls_key.empty() ? ensure_self_signed_certificate(config.data_dir, tls_hosts)
                                                  : TlsFiles{config.tls_certificate, config.tls_key};
    try {
      tls_.emplace(files.certificate, files.key);
    } catch (const Error& error) {
      if (config.tls_key.empty()) throw;
      throw BadConfig(error);
    }
  }
  admin_token_ = ensure_admin_token(config.data_dir);
}

std::vector<std::string> Entrances::open_to(http::Server& server) const {
  std::vector<std::string> urls;
  for (const UnixListener& listener : local_) {
    server.take_local_clients(listener.socket());
    urls.push_back("unix://" + listener.path());
  }
  for (const TcpListener& listener : remote_) {
    const bool has_tls = listener.url.scheme == Scheme::https;
    for (const Fd& socket : listener.sockets)
      server.take_remote_clients(socket.get(), has_tls ? &*tls_ : nullptr);
    urls.push_back(listener.url.text());
    if (!has_tls && !listener.is_loopback) {
      spdlog::warn("on {} the token and all data cross the network unencrypted; prefer https://",
                   urls.back());
    }
  }
  return urls;
}

}  // namespace dsec::daemon
