#pragma once

#include <map>
#include <memory>
#include <string>

#include "async/turnstile.h"
#include "net/gateway/name_table.h"
#include "net/gateway/packets.h"
#include "net/gateway/refusals.h"
#include "net/policy.h"

namespace dsec::net {

class Flow;

// One sandbox, as the gateway knows it.
struct Link {
  std::string id;
  uint32_t index = 0;
  Address address = 0;
  std::vector<Grant> grants;
  Policy policy;
  NameTable names;
  Refusals refusals;

  std::map<Ends, Flow*> flows;  // Each enters and leaves by itself.
  size_t open_flows = 0;        // With those that have been cut, and are not yet over.

  async::Turnstile turns{2};    // So that it gets as much of the loop with many busy flows as with two.
  async::Turnstile lookups{4};  // So that its slow names can't take all threads.
  size_t waiting_lookups = 0;
  async::Turnstile index_requests{8};  // Likewise.
  async::Turnstile model_calls{64};
  uint64_t relayed_bytes = 0;  // Of those calls' requests.
};

}  // namespace dsec::net
