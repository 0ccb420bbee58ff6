#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "async/watch.h"

struct ssl_ctx_st;
struct ssl_st;

namespace dsec::async {

// What one call on a non-blocking connection came to. With no field set, the peer has ended in order.
struct Step {
  size_t count = 0;
  std::optional<Ready> awaits;
  bool is_broken = false;
};

// An identity, for TLS 1.2 and later.
class TlsContext {
 public:
  // PEM files. Throws Code::invalid_argument, naming the one at fault.
  TlsContext(const std::string& certificate_chain, const std::string& key);

  // From now on either side must show a certificate that one of these has signed, under whatever name. Throws
  // as above, also if its own is not such a one.
  void require_peers_of(const std::string& authorities);

  // For the key exchange, as OpenSSL names them, in place of the host's choice.
  void use_groups(const std::string& names);

 private:
  friend class TlsSession;
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

// One side of a connection, for a Stream to drive. The process must ignore SIGPIPE.
class TlsSession {
 public:
  enum class Side { server, client };
  TlsSession(const TlsContext& context, int socket, Side side = Side::server);

  Step shake_hands();
  Step receive(std::span<char> buffer);
  Step peek();
  Step send(std::span<const std::string_view> parts);  // After a wait, it wants the same bytes again.
  Step finish_sending();

  const char* objection() const { return objection_; }  // Null unless it was TLS itself that broke it.

 private:
  template <typename Call>
  Step attempt(Call call);

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
  bool is_broken_ = false;
  const char* objection_ = nullptr;
};

}  // namespace dsec::async
