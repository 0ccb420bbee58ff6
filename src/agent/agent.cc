#include "agent/agent.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/process.h"
#include "wire/agent_start.h"

namespace dsec::agent {
namespace {

constexpr size_t kMaxCalls = 1024;  // More wait in the listener's backlog.

// These have a bound of their own, or they could lock out the calls that would end them.
constexpr size_t kMaxWatchers = 4096;

constexpr std::chrono::milliseconds kAcceptPause(50);  // After a failure.

// With the exception that is being handled.
void refuse(Connection& connection) {
  connection.queue(wire::Type::failure, wire::encode_failure(current_error()));
  connection.flush();
}

}  // namespace

// The kernel drops the signals that PID 1 has no handler for, so SIGCHLD is all that a command can send.
Agent::Agent(bool cgroup_v1) : child_signals_(watch_children()), runners_(cgroup_v1) {}

void Agent::serve() {
  try {
    runners_.network().hold();  // While the client is still on its way with the first command.
  } catch (const Error&) {      // NOLINT(bugprone-empty-catch): that command will try again, and say why.
  }
  for (;;) {
    if (calls() == 0) rest();
    turn();
  }
}

// Every process of the sandbox descends from this one, so with no child there is none.
void Agent::rest() {
  siginfo_t ignored{};
  if (::waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
    runners_.network().no_process_is_left();
  ::malloc_trim(0);
}

size_t Agent::watchers() const { return std::ranges::count_if(process_calls_, &ProcessCall::only_watches); }

void Agent::turn() {
  PollSet polls;
  polls.watch(child_signals_.get(), POLLIN);
  if (Clock::now() < accept_again_) {
    polls.wake_at(accept_again_);
  } else if (calls() - watchers() < kMaxCalls) {
    polls.watch(wire::kListenerFd, POLLIN);
  }
  for (const Connection& connection : arriving_) polls.watch(connection.fd(), POLLIN);
  for (const ProcessCall& call : process_calls_) call.watch(polls);
  runners_.watch(polls);
  polls.wait();

  runners_.table().sweep();
  // Steps that open descriptors come last, or a new one could inherit a closed one's events.
  if (polls.events(child_signals_.get()) != 0) reap();
  runners_.advance(polls);
  for (ProcessCall& call : process_calls_) call.advance(polls);
  if (polls.events(wire::kListenerFd) != 0) accept();
  arriving_.remove_if([this](Connection& connection) { return dispatch(connection); });
  for (; !held_.empty() && !Clock::is_stopped(); held_.pop_front())
    answer(held_.front().first, held_.front().second);
  process_calls_.remove_if([](const ProcessCall& call) { return call.is_over(); });
  runners_.table().advance();
}

void Agent::accept() {
  Fd socket(::accept4(wire::kListenerFd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) {
    arriving_.emplace_back(std::move(socket));
    runners_.table().note_node_is_here();
  } else if (errno != EAGAIN) {
    // The call that would start the clock again must get through.
    if (Clock::is_stopped()) return std::this_thread::sleep_for(kAcceptPause);
    accept_again_ = Clock::now() + kAcceptPause;
  }
}

void Agent::reap() {
  signalfd_siginfo signal{};
  if (::read(child_signals_.get(), &signal, sizeof signal) < 0) return;
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
    if (WIFSTOPPED(status)) {
      workers_.stopped(pid);
      runners_.stopped(pid);
      continue;
    }
    workers_.reaped(pid);
    runners_.reaped(pid, status);
  }
}

// False while the request has not all come.
bool Agent::dispatch(Connection& connection) {
  try {
    auto request = connection.receive(wire::kMaxRequestBytes);
    if (!request) return !connection.is_open();
    // A long request can be overtaken by a pause, and on cgroup v1 its command would not be frozen.
    if (Clock::is_stopped() && request->type == wire::Type::run &&
        !wire::decode<wire::Run>(request->payload).resumes) {
      held_.emplace_back(std::move(connection), std::move(*request));
    } else {
      answer(connection, *request);
    }
  } catch (const std::exception&) {
    refuse(connection);
  }
  return true;
}

void Agent::answer(Connection& connection, const wire::Frame& request) {
  try {
    if (request.type == wire::Type::ping) {
      connection.queue(wire::Type::done, wire::encode(runners_.table().status()));
    } else if (request.type == wire::Type::stop_clock) {
      Clock::stop();
      runners_.enlist_all();
      connection.queue(wire::Type::done);
    } else if (request.type == wire::Type::start_clock) {
      Clock::start();
      connection.queue(wire::Type::done);
    } else if (request.type == wire::Type::set_skew) {
      Clock::set_skew(std::chrono::nanoseconds(wire::decode<wire::Skew>(request.payload).nanoseconds));
    } else if (request.type == wire::Type::note_predecessor) {
      runners_.table().note_predecessor();
    } else if (request.type == wire::Type::keep_network) {
      connection.queue(wire::Type::done, wire::encode(wire::KeptNetwork{runners_.network().keep()}));
    } else if (ProcessCall::serves(request.type)) {
      ProcessCall& call = process_calls_.emplace_back(std::move(connection), request, runners_);
      if (call.only_watches() && watchers() > kMaxWatchers) {
        call.refuse(
            {Code::limit_exceeded, "at most 4096 calls may wait for or read the processes of a sandbox"});
      }
      return;
    } else if (request.type == wire::Type::connect) {
      workers_.start(connection.fd(), request, runners_.network().hold());
    } else {
      workers_.start(connection.fd(), request);
    }
  } catch (const std::exception&) {
    return refuse(connection);
  }
  connection.flush();
}

}  // namespace dsec::agent
