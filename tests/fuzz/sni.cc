// The first bytes of a TLS connection out of a sandbox.

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "net/gateway/tls_name.h"
#include "net/target.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

constexpr size_t kRecordHead = 5;

std::optional<std::string> name_in(std::string_view bytes, size_t piece) {
  net::TlsName reader;
  std::optional<std::string> name;
  for (size_t at = 0; !name && at < bytes.size(); at += piece) name = reader.feed(bytes.substr(at, piece));
  return name;
}

std::string without_record_heads(std::string_view records) {
  std::string message;
  while (records.size() > kRecordHead) {
    const size_t size = static_cast<uint8_t>(records[3]) << 8 | static_cast<uint8_t>(records[4]);
    if (records[0] == net::TlsName::kFirstByte) message += records.substr(kRecordHead, size);
    records.remove_prefix(std::min(kRecordHead + size, records.size()));
  }
  return message;
}

std::string in_small_records(std::string_view message) {
  std::string records;
  for (size_t at = 0; at < message.size(); at += 7) {
    const std::string_view part = message.substr(at, 7);
    records.append({net::TlsName::kFirstByte, 3, 1, 0, static_cast<char>(part.size())}).append(part);
  }
  return records;
}

// Null if it gives up on the handshake before it chooses a site.
std::optional<std::string> seen_by_server(std::string_view bytes) {
  static SSL_CTX* const context = ::SSL_CTX_new(::TLS_server_method());
  int (*const take_name)(SSL*, int*, void*) = [](SSL* session, int* /*alert*/, void* /*argument*/) {
    const char* const name = ::SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
    *static_cast<std::optional<std::string>*>(SSL_get_app_data(session)) = name == nullptr ? "" : name;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
  };
  SSL_CTX_set_tlsext_servername_callback(context, take_name);
  const std::unique_ptr<SSL, void (*)(SSL*)> session(::SSL_new(context), ::SSL_free);
  ::SSL_set_bio(session.get(), ::BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())),
                ::BIO_new(::BIO_s_null()));
  std::optional<std::string> name;
  SSL_set_app_data(session.get(), &name);
  ::SSL_accept(session.get());
  ::ERR_clear_error();
  return name;
}

std::string hello_to(const char* name) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(::SSL_CTX_new(::TLS_client_method()),
                                                             ::SSL_CTX_free);
  const std::unique_ptr<SSL, void (*)(SSL*)> session(::SSL_new(context.get()), ::SSL_free);
  ::SSL_set_bio(session.get(), ::BIO_new(::BIO_s_mem()), ::BIO_new(::BIO_s_mem()));
  SSL_set_tlsext_host_name(session.get(), name);
  ::SSL_connect(session.get());
  char* bytes = nullptr;
  const size_t size = BIO_get_mem_data(::SSL_get_wbio(session.get()), &bytes);
  return {bytes, size};
}

}  // namespace

bool examine(std::string_view input) {
  const std::optional<std::string> name = name_in(input, input.size());
  REQUIRE(name_in(input, 1 + input.size() % 64) == name);
  if (!name || name->empty()) return false;
  // The name is one that the server will see too.
  const std::optional<std::string> seen = seen_by_server(input);
  REQUIRE(!seen || net::normal_name(*seen) == *name);
  return true;
}

std::vector<std::string> seeds() {
  const std::string hello = hello_to("Files.Example.test.");
  REQUIRE(name_in(hello, 1) == "files.example.test");
  REQUIRE(seen_by_server(hello) == "Files.Example.test.");
  return {hello, in_small_records(without_record_heads(hello))};
}

}  // namespace dsec::fuzz
