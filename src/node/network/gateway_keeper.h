#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "async/pool.h"
#include "async/turnstile.h"
#include "async/watch.h"
#include "net/client.h"

namespace dsec::node {

// The node's hold on dsec-gateway, which is started when a sandbox first needs it.
class GatewayKeeper {
 public:
  GatewayKeeper(async::Loop& loop, net::Client client) : loop_(loop), client_(std::move(client)) {}

  // Joins the gateway of an earlier node, if that runs. Blocks. Returns those of `ids` that it has links to.
  std::set<std::string> take_over(const std::vector<std::string>& ids, std::function<void()> on_loss);

  // Each gateway has a number of its own, from 1. The first gives 0 if none runs; the second then starts one.
  uint64_t generation() const;
  async::Task<uint64_t> ensure();

  async::Task<net::Reply> ask(const net::Request& request, int descriptor = -1);

  // With no link left, it waits for the gateway's end.
  void let_go(bool expects_end);

 private:
  async::Task<> watch(std::shared_ptr<net::Client::Session> session);
  void begin(net::Client::Session session);

  async::Loop& loop_;
  net::Client client_;
  async::Pool links_{4};
  async::Pool others_{4};
  async::Turnstile starting_{1};
  std::shared_ptr<net::Client::Session> session_;
  uint64_t generation_ = 0;
  std::function<void()> on_loss_;
};

}  // namespace dsec::node
