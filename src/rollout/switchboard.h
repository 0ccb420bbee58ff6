#pragma once

#include <deque>
#include <functional>
#include <map>

#include "net/messages.h"
#include "rollout/stillness.h"

namespace dsec::rollout {

// One request to the model, until its reply has been recorded.
struct ModelCall {
  boost::json::object request;  // As a trainer is told of it.
  std::string body;
  std::string fingerprint;
  async::Clock::time_point asked_at;

  uint32_t number = 0;  // Of the offer that stands, or 0.
  int64_t offers = 0;
  bool was_interrupted = false;  // By a pause, or the lack of a trainer or node.
  std::optional<double> duration;

  boost::json::object head;  // These three are the reply so far.
  std::string reply;
  boost::json::object extra;
  bool is_answered = false;
  bool is_recorded = false;
  bool is_withdrawn = false;
  size_t listeners = 0;
  async::Event changed;

  double age() const;  // In seconds, until its reply.
  bool was_held_up() const { return was_interrupted && age() >= net::kLeastHeldSeconds; }
  void answer_with(int status, const Error& error);
};

// Offers a job's model calls to the trainer that is attached, and keeps them while there is none. One that a
// trainer has not finished when it goes is offered again.
class Switchboard {
 public:
  Switchboard(async::Loop& loop, std::shared_ptr<Stillness> stillness, bool is_open)
      : loop_(loop), stillness_(std::move(stillness)), is_open_(is_open) {}

  void ask(const std::shared_ptr<ModelCall>& call);
  void withdraw(const std::shared_ptr<ModelCall>& call);

  void set_open(bool is_open);  // While it is closed, replies are taken and no call is offered.

  // Takes the place of any other trainer's connection. `heard` gets the JSON of each heartbeat. True if the
  // trainer said farewell.
  using Heard = std::function<void(const boost::json::object& heartbeat)>;
  async::Task<bool> serve(async::Stream& stream, const Heard& heard);
  void hang_up();

  void tell(const boost::json::object& news);  // As a heartbeat, to a trainer that is a job's lead.
  std::function<void()> on_trainer_change;     // One has come or gone, or has begun or ceased to take calls.

  bool has_trainer() const { return line_ != nullptr; }
  bool has_model() const;
  size_t queued() const { return queue_.size(); }
  size_t waiting() const;
  uint64_t connection() const { return lines_; }  // Another number once that has gone.

 private:
  struct Line;

  async::Task<> write_offers(Line& line);
  void take(Line& line, const net::RelayMessage& message);
  void take_back(const std::shared_ptr<ModelCall>& call);
  void note_change();

  async::Loop& loop_;
  std::shared_ptr<Stillness> stillness_;
  bool is_open_;
  bool is_offering_ = false;
  std::pair<uint64_t, bool> told_of_;  // The connection, and whether it took calls.
  Line* line_ = nullptr;
  uint64_t lines_ = 0;
  std::deque<std::shared_ptr<ModelCall>> queue_;
  std::map<uint32_t, std::shared_ptr<ModelCall>> offered_;
  uint32_t last_number_ = 0;
};

}  // namespace dsec::rollout
