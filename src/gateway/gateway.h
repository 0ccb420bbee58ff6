#pragma once

#include "cluster/presence.h"
#include "gateway/burst.h"
#include "iam/late_calls.h"
#include "iam/open_calls.h"

namespace dsec::gateway {

class Gateway {
 public:
  // `etcd` and `tls` must outlive it.
  Gateway(async::Loop& loop, cluster::Settings settings, std::string admin_token, cluster::Etcd& etcd,
          const async::TlsContext& tls, size_t most_links, telemetry::Telemetry& telemetry);
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();

  async::Task<bool> get_ready(async::Duration patience);  // False if it has not read etcd yet.
  async::Task<> handle(http::Exchange& exchange);

  void begin_stopping();
  async::Task<> leave();

 private:
  async::Task<std::string> identify(const http::Request& request);
  async::Task<> route_and_note(Visit& visit, Visit::Outcome& outcome);
  async::Task<> answer(http::Exchange& exchange, api::Reply& reply, Visit::Outcome& outcome);

  cluster::Settings settings_;
  std::string admin_token_;
  cluster::Etcd& etcd_;
  iam::Directory directory_;
  iam::OpenCalls open_calls_;
  iam::LateCalls late_calls_;
  cluster::Roster roster_;
  cluster::Presence presence_;
  cluster::Links links_;
  cluster::Placement placement_;
  cluster::Quotas quotas_{directory_};
  cluster::Watcher watcher_;
  cluster::HomeTable homes_;
  cluster::Roster::Subscription subscription_;
  Burst burst_;
  Hub hub_;
  async::Turnstile lookups_{1};  // Of tokens that it doesn't know, so that strangers can't burden etcd.
  uint64_t lookups_begun_ = 0;
};

}  // namespace dsec::gateway
