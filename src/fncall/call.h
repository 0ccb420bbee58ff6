#pragma once

#include <list>
#include <optional>

#include "async/alarm.h"
#include "async/turnstile.h"
#include "fncall/plan.h"
#include "fncall/service.h"

namespace dsec::fncall {

// One call on its way: it finds its image, compiles, and runs its cases, some at a time.
class Call {
 public:
  Call(Service& service, CallSpec spec, Listener& listener);  // Throws for a bad call.
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  async::Task<> run();
  void give_up(const Error& why);  // Makes run() throw that, unless there is an earlier reason.

 private:
  // Does one step after another.
  struct Strand {
    async::Cancellation cancellation;
    std::optional<async::Alarm> wait_limit;
    std::unique_ptr<Turns::Turn> turn;
    std::optional<iam::Amounts> awaited_room;  // In its quota.
  };

  async::Task<> find_image(Strand& strand);
  async::Task<bool> compile(Strand& strand);
  async::Task<> run_cases(Strand& strand);
  async::Task<Result> run_case(Strand& strand, const Case& one);
  async::Task<> take_turn(Strand& strand, Turns& turns);
  async::Task<iam::Ledger::Charge> take_quota(Strand& strand, Plan::Step& step);
  async::Task<Result> execute(Strand& strand, Plan::Step step);
  async::Task<Result> execute_once(Strand& strand, Plan::Step& step);
  async::Task<node::Gpus::Lease> take_gpu(Strand& strand, Plan::Step& step);

  void limit_wait(Strand& strand, double timeout);
  void throw_if_given_up() const;
  void hold_inputs();
  void hold(uint64_t bytes);

  Service& service_;
  node::Services& services_;
  CallSpec spec_;
  Plan plan_;
  Listener& listener_;
  std::string job_;
  std::string top_;  // The project of the root that it is in.
  std::shared_ptr<const image::Stack> images_;
  std::list<Strand> strands_;
  size_t next_case_ = 0;
  size_t busy_strands_ = 0;
  async::Event is_over_;
  async::Turnstile listeners_turn_{1};
  std::optional<Error> failure_;
  uint64_t held_bytes_ = 0;
};

}  // namespace dsec::fncall
