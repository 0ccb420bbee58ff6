#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"

// A blocking client of other people's servers. It speaks HTTP/1.1, with or without TLS, follows no redirect,
// decodes no Content-Encoding, and heeds http_proxy, https_proxy, all_proxy and no_proxy.
namespace dsec::web {

struct Header {
  std::string name;
  std::string value;
};

struct FileRange {
  int file = -1;  // Its offset is left alone.
  uint64_t at = 0;
  uint64_t size = 0;
};

// Signs a request to S3, which must have the header x-amz-content-sha256, and its query sorted and encoded.
struct AwsSigning {
  std::string region;
  std::string key_id;
  std::string secret;
};

// Throws to give up, and the caller gets that exception. Called ten times a second while a call waits.
using Check = std::function<void()>;

struct Request {
  std::string method = "GET";
  std::string url;
  std::vector<Header> headers;
  std::variant<std::string_view, FileRange> body;  // Must last as long as the Response.
  std::string ca_file;                             // PEM, trusted besides the host's authorities.
  bool verifies_certificate = true;
  bool heeds_proxies = true;
  std::string proxy;  // Where it heeds none of the environment.
  std::optional<AwsSigning> signing;
  double connect_seconds = 10;
  double stall_seconds = 30;  // Of waiting with no byte moved. Time between two reads doesn't count.
  Check check;
  std::string address;      // To connect to, in place of looking the URL's host up.
  std::string certificate;  // With `key`, the PEM files by which the client proves who it is.
  std::string key;
  bool trusts_host_authorities = true;
  bool says_what_it_accepts = true;
};

// No whole answer came. The message names the host, and nothing else of the URL.
class TransportError : public Error {
 public:
  enum class Kind {
    unreachable,  // No such host, or no connection to it.
    handshake,    // TLS failed, as it does with a server of plain HTTP.
    certificate,  // Another try won't help.
    stalled,
    broken,  // Cut short, or not HTTP.
  };

  TransportError(Code code, Kind kind, std::string message) : Error(code, std::move(message)), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

class Sessions;
class Transfer;

// For one thread at a time. Dropping it before the body's end closes its connection.
class Response {
 public:
  explicit Response(std::unique_ptr<Transfer> transfer);
  Response(Response&&) noexcept;
  Response& operator=(Response&&) noexcept;
  ~Response();

  int status() const;
  std::optional<std::string> header(std::string_view name) const;  // The first, in any letter case.
  std::vector<std::string> headers(std::string_view name) const;

  // Seconds, from either form of Retry-After.
  std::optional<double> retry_after() const;

  // Returns 0 at the end. All bytes that came are handed over before a TransportError.
  size_t read(std::span<char> buffer);

  // The rest of the body. More than `most_bytes` is Code::limit_exceeded.
  std::string text(uint64_t most_bytes);

 private:
  std::unique_ptr<Transfer> transfer_;
};

// Safe across threads, which share its idle connections. A Response may outlive it.
class Client {
 public:
  explicit Client(Code failure);  // The code of its TransportErrors.

  // Returns once the header has come, whatever the status. A URL or a header that can't be sent is
  // Code::invalid_argument.
  Response send(Request request) const;

 private:
  Code failure_;
  std::shared_ptr<Sessions> sessions_;
};

// Leaves only letters, digits and "-._~" as they are.
std::string percent_encode(std::string_view text);

// Unix seconds.
std::optional<int64_t> parse_http_date(const std::string& text);

}  // namespace dsec::web
