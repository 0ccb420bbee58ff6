#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "async/cancellation.h"
#include "async/event.h"
#include "async/pool.h"
#include "backend/lane.h"
#include "node/services.h"

namespace dsec::fncall {

// Keeps lanes of each kind ready: one more than are asked for. Those that stand idle end. It lives on the
// loop's thread.
class Pools {
  struct Pool;

 public:
  struct Berth {
    std::unique_ptr<backend::Lane> lane;
    async::Pool thread{1};  // For all that the lane does.
    bool is_warm = false;
    bool is_retired = false;
    async::Event is_back;
    async::Clock::time_point ready_since;
  };
  struct GiveBack {
    void operator()(Berth* berth) const { berth->is_back.set(); }
  };
  using Loan = std::unique_ptr<Berth, GiveBack>;  // For one run.

  struct Report {
    std::string image;
    std::vector<std::string> imports;
    bool is_warm = false;
    bool has_gpu = false;
    std::string why_cold;
    size_t lanes = 0;
    size_t ready = 0;
  };

  Pools(node::Services& services, size_t most_lanes, async::Duration idle_time);
  ~Pools();

  // Null after a cancellation. Throws why a new lane could not start.
  async::Task<Loan> borrow(const backend::LaneSpec& spec, async::Cancellation& cancellation);

  // Ends the present lanes of that image or of all, each after its run, so that they let go of their images.
  async::Task<> drain(std::string digest = {});
  void close();  // Ends all, and lends no more.

  std::vector<Report> report() const;

 private:
  struct Waiter;

  void replenish(Pool& pool, size_t spares);
  void retire_longest_idle();
  static void retire(Pool& pool, Berth& berth);
  async::Task<> serve(Pool& pool, Berth& berth);
  async::Task<bool> prepare(Pool& pool, Berth& berth, bool is_new);
  async::Task<> await_use(Pool& pool, Berth& berth);

  node::Services& services_;
  size_t most_lanes_;
  async::Duration idle_time_;
  std::map<std::string, std::unique_ptr<Pool>> pools_;
  size_t lanes_ = 0;
  async::Event lane_has_ended_;
  bool is_closed_ = false;
};

}  // namespace dsec::fncall
