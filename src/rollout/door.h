#pragma once

#include <list>

#include "http/connection.h"
#include "rollout/job.h"

namespace dsec::rollout {

// The socket through which dsec-gateway brings model calls and workers' connections. The gateway says which
// sandbox each comes from, so nothing inside holds a secret.
class Door {
 public:
  using FindJob = std::function<std::shared_ptr<Job>(const JobName&)>;

  Door(Workshop& shop, const std::string& data_dir, FindJob find_job);

  async::Task<> take_visitors();
  async::Task<> close();  // After the workshop has begun to stop.

 private:
  struct Visitor {
    std::shared_ptr<Job> job;
    std::shared_ptr<Rollout> rollout;  // Null unless its attempt is under way.
    std::string attempt;
    bool is_worker = false;
  };

  Visitor identify(const std::string& sandbox) const;
  async::Task<> serve(std::list<http::Connection>::iterator connection);
  async::Task<> serve_model_call(async::Stream& gateway, const std::string& request);
  async::Task<> serve_worker(http::Connection& connection, const std::string& sandbox);
  async::Task<> pass_to_api(const Visitor& worker, http::Exchange& exchange);

  Workshop& shop_;
  FindJob find_job_;
  Fd socket_;
  async::Watch watch_;
  std::list<http::Connection> connections_;
  std::map<std::string, size_t> workers_connections_;
  async::Event visitor_has_left_;
};

}  // namespace dsec::rollout
