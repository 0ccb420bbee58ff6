#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fd.h"

namespace dsec::cli {

// The body of a request, as it is being sent. Once the exchange is over its calls throw, which is how
// a producer learns to give up.
class Upload {
 public:
  explicit Upload(int socket) : socket_(socket) {}

  void write(std::string_view data) const;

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
  size_t read_some(std::span<char> buffer);  // Of the body. Returns 0 at its end.

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dsec::cli
