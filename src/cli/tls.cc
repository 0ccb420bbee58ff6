#include "cli/tls.h"

#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

// Linking OpenSSL would double the time that the program takes to start, even for a Unix socket. So it
// is loaded when first needed, and each of its functions is called through this.
#define OPENSSL(name)                                                                          \
  ([] {                                                                                        \
    static auto* const function = reinterpret_cast<decltype(&(name))>(find_in_openssl(#name)); \
    return function;                                                                           \
  }())

namespace dsec::cli {
namespace {

constexpr size_t kRelayedBytes = 64 * kKiB;

void* find_in_openssl(const char* name) {
  static void* const library = ::dlopen("libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION), RTLD_LAZY);
  void* const function = library == nullptr ? nullptr : ::dlsym(library, name);
  if (function == nullptr)
    throw Error(Code::missing_feature, "https needs OpenSSL's libssl, which is missing");
  return function;
}

std::string last_reason() {
  const unsigned long error = OPENSSL(ERR_get_error)();
  if (ERR_SYSTEM_ERROR(error)) return std::strerror(ERR_GET_REASON(error));
  const char* const reason = OPENSSL(ERR_reason_error_string)(error);
  return reason == nullptr ? "the server hung up" : reason;
}

SSL_CTX* make_context(const std::string& ca_file) {
  OPENSSL(OPENSSL_init_ssl)(OPENSSL_INIT_NO_ATEXIT, nullptr);  // Threads may use it to the very end.
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(OPENSSL(SSL_CTX_new)(OPENSSL(TLS_client_method)()),
                                                       OPENSSL(SSL_CTX_free));
  if (!context) throw Error(Code::internal, "set up TLS: " + last_reason());
  OPENSSL(SSL_CTX_ctrl)(context.get(), SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  OPENSSL(SSL_CTX_set_verify)(context.get(), SSL_VERIFY_PEER, nullptr);
  if (ca_file.empty()) {
    OPENSSL(SSL_CTX_set_default_verify_paths)(context.get());
  } else if (OPENSSL(SSL_CTX_load_verify_file)(context.get(), ca_file.c_str()) != 1) {
    throw Error(Code::invalid_argument, "can't use DSEC_CA_FILE " + quote(ca_file) + ": " + last_reason());
  }
  return context.release();
}

class Connection {
 public:
  Connection(Fd socket, SSL_CTX* context, CutFlag cut)
      : socket_(std::move(socket)), ssl_(OPENSSL(SSL_new)(context)), cut_(std::move(cut)) {
    if (ssl_ == nullptr) throw Error(Code::internal, "set up TLS: " + last_reason());
    set_nonblocking(socket_.get(), true);
    if (cut_) set_reset_on_close(socket_.get(), true);
    OPENSSL(SSL_set_fd)(ssl_, socket_.get());
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    if (cut_) set_reset_on_close(socket_.get(), *cut_);
    OPENSSL(SSL_free)(ssl_);
  }

  void shake_hands(const Endpoint& endpoint) {
    const auto failure = [&](const std::string& why) {
      return Error(Code::unavailable, "can't reach a node at " + endpoint.url + ": " + why);
    };
    if (!expect_host(endpoint.host)) throw failure("TLS refuses that host name");
    for (int result = 0; (result = OPENSSL(SSL_connect)(ssl_)) != 1;) {
      pollfd wait{.fd = socket_.get(), .events = awaited_after(result)};
      if (const long verdict = OPENSSL(SSL_get_verify_result)(ssl_); verdict != X509_V_OK) {
        throw failure("its certificate is not trusted (" +
                      std::string(OPENSSL(X509_verify_cert_error_string)(verdict)) +
                      "). It must name this host, and DSEC_CA_FILE must hold it or its issuer");
      }
      if (wait.events == 0) throw failure("the TLS handshake failed (" + last_reason() + "). Is it http://?");
      if (::poll(&wait, 1, std::chrono::milliseconds(endpoint.connect_patience).count()) == 0)
        throw failure("the TLS handshake timed out");
    }
  }

  // Each direction ends on its own, as it would over TCP.
  void relay(int plain) {
    while (sending_.is_open || receiving_.is_open) {
      std::array<pollfd, 2> waits{{{.fd = socket_.get()}, {.fd = plain}}};
      const bool sent = sending_.is_open && send(plain, waits[0].events, waits[1].events);
      const bool received = receiving_.is_open && receive(plain, waits[0].events, waits[1].events);
      if (sent || received) continue;
      // poll reports a hang-up unasked, which must not wake it again and again.
      if (waits[0].events == 0) waits[0].fd = -1;
      if (waits[1].events == 0 && !receiving_.is_open) waits[1].fd = -1;
      ::poll(waits.data(), waits.size(), -1);
      // With one direction still open on this side, only the other's closing gives a hang-up.
      if ((waits[1].revents & POLLHUP) != 0 && receiving_.is_open) return;
    }
  }

 private:
  struct Direction {
    bool is_open = true;
    std::array<char, kRelayedBytes> buffer;
    std::span<char> pending;
  };

  bool expect_host(const std::string& host) {
    X509_VERIFY_PARAM* const checks = OPENSSL(SSL_get0_param)(ssl_);
    if (OPENSSL(X509_VERIFY_PARAM_set1_ip_asc)(checks, host.c_str()) == 1) return true;
    OPENSSL(ERR_clear_error)();
    OPENSSL(X509_VERIFY_PARAM_set_hostflags)(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return OPENSSL(X509_VERIFY_PARAM_set1_host)(checks, host.data(), host.size()) == 1 &&
           OPENSSL(SSL_ctrl)(ssl_, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                             const_cast<char*>(host.c_str())) == 1;
  }

  // What a call that came to nothing is waiting for. Zero if it never will succeed.
  short awaited_after(int result) const {
    const int reason = OPENSSL(SSL_get_error)(ssl_, result);
    if (reason == SSL_ERROR_WANT_READ) return POLLIN;
    return reason == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
  }

  static bool wait_for(short event, short& events) {
    events |= event;
    return false;
  }

  // These two take one step, or else return false and add what they are waiting for.

  bool send(int plain, short& on_socket, short& on_plain) {
    auto& [is_open, buffer, pending] = sending_;
    if (pending.empty()) {
      const ssize_t count = ::recv(plain, buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (count < 0 && errno == EAGAIN) return wait_for(POLLIN, on_plain);
      if (count <= 0 && cut_ && *cut_) {  // No close_notify, which would say that all was sent.
        is_open = receiving_.is_open = false;
        return true;
      }
      pending = std::span(buffer).first(std::max<ssize_t>(count, 0));
    }
    OPENSSL(ERR_clear_error)();
    const int result = pending.empty() ? OPENSSL(SSL_shutdown)(ssl_)
                                       : OPENSSL(SSL_write)(ssl_, pending.data(), pending.size());
    if (const short awaited = result < 0 ? awaited_after(result) : 0) return wait_for(awaited, on_socket);
    is_open = result > 0 && !pending.empty();
    if (!is_open) ::shutdown(plain, SHUT_RD);
    pending = {};
    return true;
  }

  bool receive(int plain, short& on_socket, short& on_plain) {
    auto& [is_open, buffer, pending] = receiving_;
    if (pending.empty()) {
      OPENSSL(ERR_clear_error)();
      const int count = OPENSSL(SSL_read)(ssl_, buffer.data(), buffer.size());
      if (const short awaited = count <= 0 ? awaited_after(count) : 0) return wait_for(awaited, on_socket);
      if (count <= 0 && cut_ && OPENSSL(SSL_get_error)(ssl_, count) != SSL_ERROR_ZERO_RETURN) *cut_ = true;
      pending = std::span(buffer).first(std::max(count, 0));
    }
    const ssize_t count =
        pending.empty() ? 0 : ::send(plain, pending.data(), pending.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return wait_for(POLLOUT, on_plain);
    is_open = count > 0;
    if (!is_open) ::shutdown(plain, SHUT_WR);
    if (count < 0) sending_.is_open = false;  // The user of the connection has hung up.
    pending = pending.subspan(std::max<ssize_t>(count, 0));
    return true;
  }

  Fd socket_;
  SSL* ssl_;
  CutFlag cut_;
  Direction sending_;
  Direction receiving_;
};

}  // namespace

Fd start_tls(Fd socket, const Endpoint& endpoint, const CutFlag& cut) {
  static SSL_CTX* const context = make_context(endpoint.ca_file);  // All endpoints have the same.
  auto connection = std::make_unique<Connection>(std::move(socket), context, cut);
  connection->shake_hands(endpoint);
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make sockets");
  Fd outer(ends[0]);
  std::thread([connection = std::move(connection), inner = Fd(ends[1])] {
    connection->relay(inner.get());
  }).detach();
  return outer;
}

}  // namespace dsec::cli
