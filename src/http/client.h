#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "async/stream.h"

// The client's side of one HTTP/1.1 request, to a server that is not trusted.
namespace dsec::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct RequestHead {
  std::string method;
  std::string path;
  Headers headers;
  uint64_t body_size = 0;
};

// Throws Code::invalid_argument for one that could end its line early.
void require_valid_header(std::string_view name, std::string_view value);

// Whether it is about one connection or the body's framing, and so not for a relay to pass on.
bool is_hop_header(std::string_view name);

// Throws Code::invalid_argument for whatever could end a line or a request early. `host` is the default.
std::string to_bytes(const RequestHead& head, std::string_view host);

struct ResponseHead {
  int status = 0;
  std::string reason;  // All text is UTF-8. What the server sent otherwise was read as Latin-1.
  Headers headers;
};

// Throws Code::bad_response for a response that is malformed, cut short or too large in its header.
class ResponseReader {
 public:
  ResponseReader(async::Stream& stream, const RequestHead& request);
  ~ResponseReader();

  // Of the final response, past any interim ones.
  async::Task<ResponseHead> read_head();

  // Without its transfer coding. Returns 0 at the end.
  async::Task<size_t> read_body(std::span<char> buffer);

  // Whether only the end of the connection marks the body's.
  bool ends_by_closing() const;

 private:
  struct State;
  size_t parse(std::span<char> room);

  std::unique_ptr<State> state_;
};

}  // namespace dsec::http
