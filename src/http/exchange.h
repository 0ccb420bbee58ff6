#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "async/cancellation.h"
#include "async/io.h"
#include "async/stream.h"
#include "http/client.h"

namespace dsec::http {

inline constexpr std::string_view kRequestIdHeader = "X-Request-Id";

struct Request {
  std::string method;
  std::vector<std::string> path;                           // Segments, decoded.
  std::vector<std::pair<std::string, std::string>> query;  // Decoded.
  std::string accept;
  // For clients that send no such header, "/t/TOKEN" before the path takes its place. It is not in `path`, so
  // no message can show it.
  std::string authorization;
  std::string project;  // "Dsec-Project"
  std::string call;     // "Dsec-Call"
  std::string leases;   // "Dsec-Lease"
  std::string errand;   // "Dsec-Errand", which counts only on a cluster's link.
  std::optional<uint64_t> body_size;
  bool wants_tunnel = false;  // "Upgrade: tcp"
  bool is_http_1_0 = false;   // Its response can't come in pieces.
  bool is_remote = false;     // It came over TCP.
  std::string id;             // The client's, or else a new one. Empty for the node's own calls.

  std::optional<std::string> query_value(std::string_view name) const;  // The first.

  // A pattern is like "v1/sandboxes/*/log", where `*` is any one segment.
  bool has_path(std::string_view pattern) const;
  const std::string* segment_at_star(std::string_view pattern, size_t number = 0) const;  // Null if none.
};

// One request and its response. As an Input it is the request's body, which one task may read while
// another responds. A call that finds the client gone throws Code::unavailable.
class Exchange : public async::Input {
 public:
  // Throws if the client sent no valid request.
  virtual const Request& request() const = 0;

  // The same as it was sent, for one who passes it on.
  virtual RequestHead head() const = 0;
  std::string header(std::string_view name) const;  // Empty if it has none.

  // Until this is called, a remote client gets one request and little time.
  virtual void vouch_for_client() = 0;

  virtual bool has_unread_body() const = 0;
  virtual async::Cancellation& hangup() = 0;

  // Reads JSON text into memory, within that size and the limit on its time: all of the body or, with
  // `read_beyond`, its first line.
  virtual async::Task<std::string> read_json(std::string* read_beyond, size_t most_bytes) = 0;

  // For a body or a response that may rightly stand still for long, as a command's do.
  virtual void allow_stalls() = 0;

  virtual async::Task<> respond(int status, std::string_view content_type, std::string_view body) = 0;

  // For either form of response: the status of one in pieces, and more headers, which must be valid.
  virtual void set_head(int status, Headers headers) = 0;

  // Or in pieces, by default with status 200. Nothing is sent before the first piece. Without a last one the
  // connection is cut, which is how the client learns that the response is not whole.
  virtual async::Task<> send_piece(std::string_view content_type, std::string_view head,
                                   std::string_view bytes, bool is_last) = 0;

  // Or with status 101, for a request with no body. The stream is the handler's until it returns, and
  // from here on hangup() tells only that the server has cut the connection.
  virtual async::Task<async::Stream*> switch_protocol(std::string& read_beyond) = 0;

  // For a client that would lose what it reads together with the 101: asks that no read can take both. False
  // if the transport can't promise that.
  virtual bool fence_switch() { return false; }

  // Ends the connection now, so that whatever waits on it returns.
  virtual void cut() = 0;

  virtual bool has_begun_response() const = 0;
};

}  // namespace dsec::http
