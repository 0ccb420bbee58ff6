#pragma once

#include "http/exchange.h"

// Other tools' protocols are served by clients of dsec's own API, within its process. So a node and a gateway
// serve them alike, and rights, quotas and logs need nothing of their own. They keep no state but in
// sandboxes.
namespace dsec::foreign {

class Protocol {
 public:
  virtual ~Protocol() = default;

  virtual bool claims(const http::Request& request) const = 0;

  // Tells errors in its own form. It throws only once the client has gone.
  virtual async::Task<> serve(http::Exchange& exchange) = 0;
};

}  // namespace dsec::foreign
