#pragma once

#include <deque>

#include "rollout/switchboard.h"

namespace dsec::rollout {

class Job;

// A rollout that its job's lead has given to another node.
struct Posting {
  enum class State { queued, running, finished, lost };

  const Record& record;
  State state = State::queued;
  std::optional<std::string> sandbox;
  std::optional<std::string> worker;
  async::Event changed;

  // Each attempt that the lead begins is a rollout of its own there.
  std::string id() const { return record.id + 'x' + std::to_string(record.attempt); }
};

// The lead's end of the line to a job's branch on one other node.
//
// To the branch it is a trainer, who passes model calls on to the real one. All else travels as the JSON of
// heartbeats. On each new connection the lead says again what the branch is to have, so neither keeps more
// than its rollouts, and either can restart.
class Outpost : public std::enable_shared_from_this<Outpost> {
 public:
  Outpost(Workshop& shop, Job& job, std::string node) : shop_(shop), job_(job), node_(std::move(node)) {}

  // Returns once the branch has been let go, or the job has. Never throws.
  async::Task<> run();
  void let_go();

  void post(Posting& posting);  // And again once it has been cancelled.
  void unpost(const Posting& posting);

  void tell_state(bool has_heard_trainer = false);
  size_t waiting_calls() const { return waiting_calls_; }  // That it has not passed on.

 private:
  struct Line {
    async::Stream& stream;
    std::deque<net::RelayMessage> unsent;
    std::map<uint32_t, std::shared_ptr<ModelCall>> calls;
    async::Clock::time_point heard_at = async::Clock::now();
    bool is_over = false;
    async::Event has_work;
    async::Event is_writer_over;
  };

  async::Task<> converse(async::Stream& stream);
  async::Task<> write(Line& line);
  void hear(const boost::json::object& news);
  void take_call(const std::shared_ptr<Line>& line, uint32_t number, const std::string& request,
                 std::string body);
  static async::Task<> pass_reply_on(std::shared_ptr<Line> line, std::shared_ptr<Switchboard> switchboard,
                                     uint32_t number, std::shared_ptr<ModelCall> call);
  void tell(boost::json::object message);
  bool is_idle() const;

  Workshop& shop_;
  Job& job_;
  std::string node_;
  std::map<std::string, Posting*> postings_;
  std::shared_ptr<Line> line_;
  async::Clock::time_point idle_since_ = async::Clock::now();
  size_t waiting_calls_ = 0;
  bool has_said_farewell_ = false;
  async::Event is_let_go_;
};

}  // namespace dsec::rollout
