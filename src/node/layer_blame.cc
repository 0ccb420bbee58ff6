#include "node/layer_blame.h"

#include "cache/reliance.h"

namespace dsec::node {

using cache::Clock;

bool LayerBlame::are_lost() const { return reliance_ && reliance_->is_broken(); }

void LayerBlame::check_between(Time began, Time ended, bool timed_out) const {
  if (!reliance_) return;
  if (are_lost()) throw Error(Code::sandbox_lost, kLoss).within("the sandbox is lost");
  if (const auto failure = reliance_->failure_in({began, ended})) throw Error(*failure);
  if (!timed_out) return;
  if (const auto stall = reliance_->stall_in({began, ended})) throw Error(*stall);
}

void LayerBlame::check_since(Time began) const { check_between(began, Clock::now(), false); }

void LayerBlame::check(const wire::Exit& exit) const {
  check_between(Time(std::chrono::microseconds(exit.began_us)),
                Time(std::chrono::microseconds(exit.ended_us)), exit.outcome == wire::Outcome::timed_out);
}

void LayerBlame::check(const Error& error, Time call_began) const {
  switch (error.code()) {
    case Code::unknown_user:
    case Code::bad_workdir:
    case Code::command_not_found:
    case Code::command_not_executable:
    case Code::file_error:
    case Code::sandbox_interfered:
    case Code::internal:
      return check_since(call_began);
    case Code::response_timed_out:
      check_between(call_began, Clock::now(), true);
      [[fallthrough]];
    // A shell or a server may have died of a read at any time before the call.
    case Code::shell_ended:
    case Code::stdin_closed:
    case Code::port_closed:
    case Code::bad_response:
      if (error.fault() == Fault::sandbox) check_since(std::min(first_command_, call_began));
      return;
    default:
      return;
  }
}

}  // namespace dsec::node
