#pragma once

#include <atomic>
#include <boost/json/value.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cli/endpoints.h"
#include "cli/http.h"

namespace dsec::cli {

// Percent-encodes a part of a path, or a value in a query.
std::string escape(std::string_view text);

std::string image_target(std::string_view reference);
std::string job_target(std::string_view job);
std::string sandbox_target(std::string_view id);
std::string process_target(std::string_view id, std::string_view process);

// No connection was made, so the node has not seen the request.
struct NeverSent : Error {
  explicit NeverSent(const Error& cause) : Error(cause) {}
};

// A gateway, itself well, says that it can't reach the node.
struct NodeAway : Error {
  NodeAway(const Error& cause, bool unbegun) : Error(cause), is_unbegun(unbegun) {}
  bool is_unbegun;  // It has made nothing of this creation.
};

// Speaks the API of docs/openapi.yaml. An error that the node reports is thrown as that Error.
// Each call has its own connection, so threads may share a client.
class Client {
 public:
  Client(std::vector<Endpoint> endpoints, std::string_view token, std::string_view project = {});
  static Client from_environment();

  // With JSON both ways. Null stands for no body.
  boost::json::value call(std::string method, std::string target, const boost::json::value& body = {}) const;

  // Returns a successful response, whose body is yet to be read.
  Exchange open(Request request) const;

  const Endpoint& endpoint() const { return endpoints_->current(); }
  Endpoints& endpoints() const { return *endpoints_; }

  // Whether a node was found at the endpoint, by this client or a copy of it, and not given up since.
  bool knows_node() const { return *knows_node_; }
  void give_up_node() const { *knows_node_ = false; }

 private:
  std::shared_ptr<Endpoints> endpoints_;
  std::string token_;
  std::string project_;
  std::shared_ptr<std::atomic<bool>> knows_node_ = std::make_shared<std::atomic<bool>>();
};

boost::json::value read_json(Exchange& exchange);

// Reads a body of type application/vnd.dsec.stream.
class FrameReader {
 public:
  struct Frame {
    bool is_stderr = false;
    std::string_view data;  // Never empty. Lasts until the next call.
  };

  explicit FrameReader(Exchange& exchange) : exchange_(exchange) {}

  // Null at the end. Throws if the stream ends with an error, or is cut off.
  std::optional<Frame> next();

  // For a stream that has one, before the first next().
  boost::json::value read_preface();

  const boost::json::value& ending() const { return ending_.value(); }

 private:
  std::pair<char, std::string_view> read_frame();
  std::string_view read_exactly(size_t size);

  Exchange& exchange_;
  std::string buffer_;
  std::optional<boost::json::value> ending_;
};

}  // namespace dsec::cli
