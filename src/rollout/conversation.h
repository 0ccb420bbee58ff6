#pragma once

#include "rollout/switchboard.h"

namespace dsec::rollout {

// The model calls of one attempt at a rollout. A reply is recorded before its agent sees all of it, so a
// request that comes again gets the same one: from the gateway after a restart of the node, from an agent
// that had timed out, or in the next attempt.
class Conversation : public std::enable_shared_from_this<Conversation> {
 public:
  struct LastCall {
    std::string id;  // Empty if there has been none.
    std::string sandbox;
    double at = 0;
    int status = 0;  // 0 unless its reply was sent.
    bool was_held_up = false;

    bool is_unanswered() const { return !id.empty() && status == 0; }
  };

  struct Partners {
    std::shared_ptr<Stillness> stillness;
    std::shared_ptr<Switchboard> switchboard;
  };

  Conversation(Workshop& shop, Partners partners, const Record& rollout, bool is_new);

  // Answers the gateway. It returns without the reply's end where the gateway should ask again.
  async::Task<> serve(async::Stream& gateway, const boost::json::object& request, std::string body,
                      bool is_workers);

  async::Task<LastCall> last_call();
  bool has_ended() const { return has_ended_; }
  void end();  // Withdraws the calls that have no reply.

  const std::shared_ptr<journal::Log>& log() const { return log_; }
  void close_earlier_log();

 private:
  using Call = std::shared_ptr<ModelCall>;
  using Index = std::map<std::string, std::vector<std::string>>;  // Ids in order, by fingerprint.

  async::Task<> load();
  Call find_pending(const ModelCall& asked, bool is_retry) const;
  async::Task<bool> recall(journal::Log& log, const std::string& key, ModelCall& call);
  async::Task<Call> find_or_ask(Call asked, bool is_retry);
  std::optional<Error> find_refusal(const ModelCall& call) const;
  static async::Task<> record(std::shared_ptr<Conversation> self, Call call);
  async::Task<bool> deliver(async::Stream& gateway, ModelCall& call,
                            std::optional<Stillness::Wait>& wait) const;

  Workshop& shop_;
  Partners partners_;
  std::string name_;
  boost::json::object labels_;
  bool is_live_;
  bool has_ended_ = false;
  std::shared_ptr<journal::Log> log_;
  std::shared_ptr<journal::Log> earlier_log_;
  async::Turnstile turns_{1};
  bool is_loaded_;
  std::map<std::string, Call> pending_;                // By id.
  std::multimap<std::string, std::string> unclaimed_;  // Ids by fingerprint, of replies that nobody took.
  Index recorded_;
  Index earlier_;
  LastCall last_;
};

// For a call that no conversation takes.
async::Task<> refuse_model_call(async::Stream& gateway, const Error& error);

}  // namespace dsec::rollout
