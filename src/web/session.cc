#include "web/session.h"

#include <sys/socket.h>

#include "base/text.h"
#include "base/units.h"
#include "web/url.h"

namespace dsec::web {
namespace {

constexpr size_t kMostIdle = 32;
constexpr long kBufferBytes = 256 * kKiB;

curl_socket_t open_socket(void* /*unused*/, curlsocktype /*unused*/, curl_sockaddr* address) {
  return ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

}  // namespace

Session::Session() {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_.reset(curl_multi_init());
  easy_.reset(curl_easy_init());
  if (kStarted != CURLE_OK || !multi_ || !easy_) throw Error(Code::overloaded, "libcurl can't start");
}

void Session::set_headers(const Request& request) {
  // With no value, this takes curl's own header away.
  headers_.reset(request.says_what_it_accepts ? nullptr : curl_slist_append(nullptr, "Accept:"));
  for (const auto& [name, value] : request.headers) {
    const std::string line = value.empty() ? name + ";" : name + ": " + value;
    if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      throw Error(Code::invalid_argument, "the header " + quote(name) + " holds a control character");
    }
    curl_slist* const first = curl_slist_append(headers_.get(), line.c_str());
    if (first == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(first);
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
}

std::string Session::prepare(const Request& request, uint64_t body_bytes) {
  const std::optional<Url> url = parse_url(request.url);
  if (!url) throw Error(Code::invalid_argument, "a URL is not a valid one of http:// or https://");
  curl_easy_reset(easy());
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_USERAGENT, "dsec/" DSEC_VERSION);
  // Don't wait for leave to send a body. Removing the header Expect would spoil curl 7.88's signatures.
  set(CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
  set(CURLOPT_NOSIGNAL, 1L);
  // Despite its name, all that this does is not to wait for a stuck look-up of a host's name.
  set(CURLOPT_QUICK_EXIT, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_OPENSOCKETFUNCTION, open_socket);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_BUFFERSIZE, kBufferBytes);
  set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
  set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(request.connect_seconds * 1000) + 1);
  set_headers(request);

  if (!request.address.empty()) {
    detours_.reset(curl_slist_append(nullptr, ("::" + request.address + ":").c_str()));
    if (!detours_) throw std::bad_alloc();
    set(CURLOPT_CONNECT_TO, detours_.get());
  }
  if (!request.heeds_proxies) {
    set(CURLOPT_PROXY, request.proxy.c_str());
    set(CURLOPT_NOPROXY, "");
  }
  if (!request.ca_file.empty()) set(CURLOPT_CAINFO, request.ca_file.c_str());
  if (!request.trusts_host_authorities) set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  if (!request.certificate.empty()) {
    set(CURLOPT_SSLCERT, request.certificate.c_str());
    set(CURLOPT_SSLKEY, request.key.c_str());
  }
  set(CURLOPT_SSL_VERIFYPEER, request.verifies_certificate ? 1L : 0L);
  set(CURLOPT_SSL_VERIFYHOST, request.verifies_certificate ? 2L : 0L);
  if (request.signing) {
    set(CURLOPT_AWS_SIGV4, ("aws:amz:" + request.signing->region + ":s3").c_str());
    set(CURLOPT_USERNAME, request.signing->key_id.c_str());
    set(CURLOPT_PASSWORD, request.signing->secret.c_str());
  }

  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else if (body_bytes > 0 || request.method == "PUT" || request.method == "POST") {
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(body_bytes));
  }
  return url->host;
}

std::unique_ptr<Session> Sessions::take() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return std::make_unique<Session>();
  }
  std::unique_ptr<Session> session = std::move(idle_.back());
  idle_.pop_back();
  return session;
}

void Sessions::give_back(std::unique_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMostIdle) idle_.push_back(std::move(session));
}

}  // namespace dsec::web
