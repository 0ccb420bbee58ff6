#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct ssl_st;

namespace dsec::net {

// Reads the server's name from the start of a TLS connection, however that is split into records.
class TlsName {
 public:
  static constexpr char kFirstByte = 22;

  TlsName();
  TlsName(const TlsName&) = delete;
  TlsName& operator=(const TlsName&) = delete;

  // Null while more is needed. Empty if this is no ClientHello with exactly one name.
  std::optional<std::string> feed(std::string_view bytes);

 private:
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
  std::optional<std::string> name_;
};

}  // namespace dsec::net
