#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "cli/relay.h"

namespace dsec::cli {

// Something else answers at the endpoint, so there is no use in asking again.
struct NotANode : Error {
  explicit NotANode(std::string message) : Error(Code::unavailable, std::move(message)) {}
};

// The body of a request, as it is being sent. Once the exchange is over its calls throw, which is how
// a producer learns to give up.
class Upload {
 public:
  explicit Upload(int socket) : socket_(socket) {}

  void write(std::string_view data) const;

  // Waits until `fd` can be read. False if that took longer than `patience`; a negative one is endless.
  bool await(int fd, std::chrono::milliseconds patience = std::chrono::milliseconds(-1)) const;

  // Sends what `fd` holds, as it comes, to its end. `name` is for errors; `sent` is told each count.
  void write_from(int fd, std::string_view name, const std::function<void(size_t)>& sent = {}) const;

 private:
  int socket_;
};

struct Request {
  std::string method;
  std::string target;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  // In place of `body`. It runs on a thread of its own while the response is read. If it throws, the
  // request is cut off, so that the server can't take it for whole, and the reader gets the exception.
  std::function<void(const Upload&)> produce;
  std::chrono::seconds patience{};  // How long the server may be silent. Zero is no limit.
  bool breaks_on_stall = false;     // As for connect_to.
  CutFlag tls_cut;                  // Likewise.
  // Called whenever the server has been silent for some seconds, if there is no `patience`. It may throw.
  std::function<void()> on_silence;
};

// One HTTP/1.1 request and its response, on a connection of their own. Destroying it hangs up.
// A connection that breaks is Code::unavailable.
class Exchange {
 public:
  // Returns when the response's header has come, which may be before all of the request has gone.
  Exchange(Fd socket, Request request);
  Exchange(Exchange&&) noexcept;
  ~Exchange();

  unsigned status() const;
  bool has_header(std::string_view name) const;
  size_t read_some(std::span<char> buffer);  // Of the body. Returns 0 at its end.

  // After status 101: the connection, and what has already come over it. Nothing else may then be called.
  std::pair<Fd, std::string> take_over();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dsec::cli
