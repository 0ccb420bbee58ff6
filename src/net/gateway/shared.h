#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "async/loop.h"
#include "net/gateway/lookups.h"
#include "net/gateway/site.h"
#include "net/gateway/upstream_index.h"
#include "net/proxy.h"

namespace dsec::net {

// What the parts of the gateway work with, on its loop.
struct Shared {
  async::Loop& loop;
  const Site& site;
  size_t most_flows = 0;

  Lookups lookups{loop};
  UpstreamIndex index;
  Netlink host_routes;
  std::map<std::string, std::shared_ptr<Link>> links;  // By the sandbox's id.
  size_t open_flows = 0;
  Fd data_dir;  // The node's.

  std::optional<Proxy> proxy;
  std::vector<std::string> no_proxy;

  bool needs_proxy(const std::string& host) const { return proxy && !is_excepted(no_proxy, host); }
};

}  // namespace dsec::net
