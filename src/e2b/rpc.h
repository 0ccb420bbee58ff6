#pragma once

#include "async/event.h"
#include "async/turnstile.h"
#include "e2b/visit.h"

// The Connect protocol, with JSON. A call that streams either way has each message in an envelope, and the
// status 200 whatever happens: its last envelope tells of an error.
namespace dsec::e2b {

bool is_stream(const Visit& visit);
void require_json(const Visit& visit);

std::optional<double> time_limit_of(const Visit& visit);  // In seconds.

Task<std::optional<Fields>> read_envelope(Visit& visit);  // Null at the end.
Task<Fields> read_only_envelope(Visit& visit);

Task<> fail_stream(Visit& visit, const json::object& error);

// The messages of a response, with pings between them.
class Outflow {
 public:
  Outflow(Visit& visit, std::string ping);

  // Runs `work`, which sends, and ends the stream unless that throws. At `time_limit` it cancels `api`.
  Task<> carry(Task<> work, std::optional<double> time_limit);
  Task<> send(std::string_view message);

  foreign::Api api;  // For the work's calls.

 private:
  Task<> keep_time(async::Duration interval, async::Clock::time_point deadline);

  Visit& visit_;
  std::string ping_;
  async::Turnstile turns_{1};
  async::Event work_is_over_;
  async::Event keeper_is_over_;
  bool is_late_ = false;
};

}  // namespace dsec::e2b
