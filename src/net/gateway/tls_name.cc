#include "net/gateway/tls_name.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <new>

#include "net/target.h"

namespace dsec::net {
namespace {

// RFC 6066: the list's length in two bytes, a name's type in one, and its length in two.
std::string only_name_in(std::string_view list) {
  constexpr size_t kHeaderBytes = 5;
  const auto length_at = [&](size_t at) {
    return size_t{static_cast<uint8_t>(list[at])} << 8 | static_cast<uint8_t>(list[at + 1]);
  };
  if (list.size() <= kHeaderBytes || length_at(0) != list.size() - 2 ||
      list[2] != TLSEXT_NAMETYPE_host_name || length_at(3) != list.size() - kHeaderBytes)
    return {};
  return normal_name(list.substr(kHeaderBytes));
}

int take_name(SSL* session, int* /*alert*/, void* /*argument*/) {
  const unsigned char* list = nullptr;
  size_t size = 0;
  ::SSL_client_hello_get0_ext(session, TLSEXT_TYPE_server_name, &list, &size);
  *static_cast<std::optional<std::string>*>(SSL_get_app_data(session)) =
      only_name_in({reinterpret_cast<const char*>(list), size});
  return SSL_CLIENT_HELLO_RETRY;  // So the handshake stops here.
}

SSL_CTX* context() {
  static SSL_CTX* const made = [] {
    SSL_CTX* const fresh = ::SSL_CTX_new(::TLS_server_method());
    if (fresh == nullptr) throw std::bad_alloc();
    ::SSL_CTX_set_client_hello_cb(fresh, take_name, nullptr);
    return fresh;
  }();
  return made;
}

}  // namespace

TlsName::TlsName() : session_(::SSL_new(context()), ::SSL_free) {
  if (!session_) throw std::bad_alloc();
  ::SSL_set_bio(session_.get(), ::BIO_new(::BIO_s_mem()), ::BIO_new(::BIO_s_null()));
  SSL_set_app_data(session_.get(), &name_);
}

std::optional<std::string> TlsName::feed(std::string_view bytes) {
  ::BIO_write(::SSL_get_rbio(session_.get()), bytes.data(), static_cast<int>(bytes.size()));
  const int state = ::SSL_get_error(session_.get(), ::SSL_accept(session_.get()));
  ::ERR_clear_error();
  if (!name_ && state != SSL_ERROR_WANT_READ) name_ = "";
  return name_;
}

}  // namespace dsec::net
