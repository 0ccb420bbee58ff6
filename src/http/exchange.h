#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "async/cancellation.h"
#include "async/io.h"

namespace dsec::http {

struct Request {
  std::string method;
  std::vector<std::string> path;                           // Segments, decoded.
  std::vector<std::pair<std::string, std::string>> query;  // Decoded.
  std::string accept;
  std::string authorization;
};

// One request and its response. As an Input it is the request's body, which one task may read while
// another responds. A call that finds the client gone throws Code::unavailable.
class Exchange : public async::Input {
 public:
  // Throws if the client sent no valid request.
  virtual const Request& request() const = 0;

  virtual bool has_unread_body() const = 0;
  virtual async::Cancellation& hangup() = 0;

  // For a body or a response that may rightly stand still for long, as a command's do.
  virtual void allow_stalls() = 0;

  virtual async::Task<> respond(int status, std::string_view content_type, std::string_view body) = 0;

  // Or in pieces, with status 200. Nothing is sent before the first piece. Without a last one the
  // connection is cut, which is how the client learns that the response is not whole.
  virtual async::Task<> send_piece(std::string_view content_type, std::string_view head,
                                   std::string_view bytes, bool is_last) = 0;
  virtual bool has_begun_response() const = 0;
};

}  // namespace dsec::http
