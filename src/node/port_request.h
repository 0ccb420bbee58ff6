#pragma once

#include <functional>
#include <optional>

#include "async/io.h"
#include "http/client.h"
#include "node/call.h"

namespace dsec::node {

struct PortRequest {
  uint16_t port = 0;
  http::RequestHead head;
  std::optional<double> timeout;  // Seconds of waiting for the server. Waiting for the caller is not counted.
};

// Where a response goes: its head first, and then its body as it comes.
struct PortResponse {
  std::function<async::Task<>(const http::ResponseHead&)> begin;
  async::Output& body;
};

// One HTTP request to a server inside, which may answer before it has read all of `body`.
async::Task<> request_port(Call& call, const PortRequest& request, async::Input& body,
                           const PortResponse& response);

}  // namespace dsec::node
