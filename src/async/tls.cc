#include "async/tls.h"

#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <new>
#include <system_error>

#include "base/error.h"

namespace dsec::async {
namespace {

Error bad_file(const std::string& what) {
  const unsigned long first = ERR_get_error();
  ERR_clear_error();
  const char* const reason = ERR_reason_error_string(first);
  if (ERR_SYSTEM_ERROR(first)) {
    return {Code::invalid_argument, what + ": " + std::generic_category().message(ERR_GET_REASON(first))};
  }
  return {Code::invalid_argument, reason != nullptr ? what + ": " + reason : what};
}

constexpr size_t kMostSessions = 4096;
constexpr long kResumableSeconds = 600;  // Then the certificates are checked again.

using Session =
    std::unique_ptr<SSL_SESSION, decltype([](SSL_SESSION* session) { SSL_SESSION_free(session); })>;

// A client's last full handshake with each address. Connections get copies, since OpenSSL spoils the session
// of one that is cut off.
using Sessions = std::map<std::string, Session>;

Sessions* sessions_of(SSL_CTX* context) { return static_cast<Sessions*>(SSL_CTX_get_app_data(context)); }

void free_context(SSL_CTX* context) {
  delete sessions_of(context);
  SSL_CTX_free(context);
}

// Unlike getpeername, this answers while the socket is still connecting. It takes no more than the address's
// size.
std::string peer_of(int socket) {
  int family = 0;
  socklen_t size = sizeof family;
  ::getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::string address(size, '\0');
  ::getsockopt(socket, SOL_SOCKET, SO_PEERNAME, address.data(), &size);
  return address;
}

int keep_session(SSL* connection, SSL_SESSION* session) {
  if (SSL_is_server(connection) == 1 || SSL_session_reused(connection) == 1) return 0;
  Sessions& sessions = *sessions_of(SSL_get_SSL_CTX(connection));
  if (sessions.size() >= kMostSessions) sessions.clear();
  sessions[peer_of(SSL_get_fd(connection))].reset(SSL_SESSION_dup(session));
  return 0;
}

// A cluster's members open thousands of connections to each other in a burst.
void allow_resumption(SSL_CTX* context) {
  static constexpr std::array<unsigned char, 4> kPurpose{'d', 's', 'e', 'c'};
  SSL_CTX_set_app_data(context, new Sessions);
  SSL_CTX_set_session_id_context(context, kPurpose.data(), kPurpose.size());
  SSL_CTX_clear_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 1);
  SSL_CTX_set_timeout(context, kResumableSeconds);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(context, keep_session);
}

void offer_session(SSL* connection) {
  const Sessions* const sessions = sessions_of(SSL_get_SSL_CTX(connection));
  if (sessions == nullptr) return;
  const auto found = sessions->find(peer_of(SSL_get_fd(connection)));
  if (found != sessions->end() && found->second)
    SSL_set_session(connection, Session(SSL_SESSION_dup(found->second.get())).get());
}

}  // namespace

TlsContext::TlsContext(const std::string& certificate_chain, const std::string& key)
    : context_(SSL_CTX_new(TLS_method()), free_context) {
  SSL_CTX* const context = context_.get();
  if (context == nullptr) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // HTTP marks its own ends, and many clients can half-close only by a FIN.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context, 1);
  // Clients keep their connections, and have no use for resumption.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  // Or OpenSSL would ask on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });

  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1) {
    throw bad_file("read " + key + " as a PEM key without a passphrase");
  }
  if (SSL_CTX_use_certificate_chain_file(context, certificate_chain.c_str()) != 1) {
    throw bad_file("read " + certificate_chain + " as PEM certificates");
  }
  if (SSL_CTX_check_private_key(context) != 1) {
    throw Error(Code::invalid_argument,
                key + " is not the key of the first certificate in " + certificate_chain);
  }
}

void TlsContext::require_peers_of(const std::string& authorities) {
  SSL_CTX* const context = context_.get();
  if (SSL_CTX_load_verify_file(context, authorities.c_str()) != 1)
    throw bad_file("read " + authorities + " as PEM certificates");
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);  // Or each handshake would verify its own once more.
  allow_resumption(context);

  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(context, static_cast<void*>(&chain));
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    const std::unique_ptr<X509_STORE_CTX, void (*)(X509_STORE_CTX*)> trial(X509_STORE_CTX_new(),
                                                                           X509_STORE_CTX_free);
    if (!trial || X509_STORE_CTX_init(trial.get(), SSL_CTX_get_cert_store(context),
                                      SSL_CTX_get0_certificate(context), chain) != 1)
      throw std::bad_alloc();
    X509_STORE_CTX_set_purpose(trial.get(), purpose);
    if (X509_verify_cert(trial.get()) == 1) continue;
    throw Error(Code::invalid_argument,
                "the certificate must be signed by " + authorities + ", for serverAuth and clientAuth: " +
                    X509_verify_cert_error_string(X509_STORE_CTX_get_error(trial.get())));
  }
}

void TlsContext::use_groups(const std::string& names) {
  if (SSL_CTX_set1_groups_list(context_.get(), names.c_str()) == 1) return;
  ERR_clear_error();
  throw Error(Code::invalid_argument, "tls_groups must be names that OpenSSL knows, such as X25519:P-256");
}

TlsSession::TlsSession(const TlsContext& context, int socket, Side side)
    : session_(SSL_new(context.context_.get()), SSL_free) {
  if (!session_ || SSL_set_fd(session_.get(), socket) != 1) throw std::bad_alloc();
  side == Side::server ? SSL_set_accept_state(session_.get()) : SSL_set_connect_state(session_.get());
  if (side == Side::client) offer_session(session_.get());
}

template <typename Call>
Step TlsSession::attempt(Call call) {
  if (is_broken_) return {.is_broken = true};
  ERR_clear_error();
  const int result = call(session_.get());
  switch (SSL_get_error(session_.get(), result)) {
    case SSL_ERROR_NONE:
      return {.count = static_cast<size_t>(result)};
    case SSL_ERROR_WANT_READ:
      return {.awaits = Ready::to_read};
    case SSL_ERROR_WANT_WRITE:
      return {.awaits = Ready::to_write};
    case SSL_ERROR_ZERO_RETURN:
      return {};
    case SSL_ERROR_SSL:
      objection_ = ERR_reason_error_string(ERR_peek_error());
      [[fallthrough]];
    default:
      is_broken_ = true;
      return {.is_broken = true};
  }
}

Step TlsSession::shake_hands() { return attempt(SSL_do_handshake); }

// OpenSSL gives one record at a time. What stopped a later one is met again by the next call.
Step TlsSession::receive(std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const int room = static_cast<int>(std::min<size_t>(buffer.size() - filled, INT_MAX));
    const Step step = attempt([&](SSL* session) { return SSL_read(session, &buffer[filled], room); });
    if (step.count == 0 && filled == 0) return step;
    if (step.count == 0) break;
    filled += step.count;
  }
  return {.count = filled};
}

Step TlsSession::peek() {
  char byte = 0;
  return attempt([&](SSL* session) { return SSL_peek(session, &byte, 1); });
}

// Gathered, so that a header and a small body share a record and a packet.
Step TlsSession::send(std::span<const std::string_view> parts) {
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  size_t size = 0;
  for (const std::string_view part : parts) size += part.copy(record.data() + size, record.size() - size);
  return attempt([&](SSL* session) { return SSL_write(session, record.data(), static_cast<int>(size)); });
}

// 0 means sent, with the peer's own end still to come.
Step TlsSession::finish_sending() {
  return attempt([](SSL* session) { return SSL_shutdown(session) < 0 ? -1 : 1; });
}

}  // namespace dsec::async
