#pragma once

#include "async/event.h"
#include "docker/visit.h"

namespace dsec::docker {

// The fields that say so to the routes that start a process.
json::object describe_streams(bool has_terminal, const std::array<int64_t, 2>& size, bool opens_stdin);

Task<> resize(Visit& visit, const std::string& sandbox, const std::string& process);

struct Wanted {
  bool output = true;
  bool error_output = true;
  bool is_raw = false;      // As from a terminal. Otherwise it goes in frames.
  bool is_by_line = false;  // Each frame has one, as those of logs do.
};

// A process's streams on a client's connection, which it takes over if the client asks for that.
class Streams : public foreign::Listener, private async::Input {
 public:
  Streams(Visit& visit, Wanted wanted)
      : visit_(visit), wanted_(wanted), starter_(visit.api, false), feeder_(visit.api, true) {}

  // `reaction` is how long the client took to answer the last response, if that is known.
  Task<> open(async::Duration reaction = {});
  bool is_open() const { return is_open_; }
  Task<> data(std::string_view bytes, bool is_error_output) override;

  // From now on it passes on what the client sends. `ready` runs before that.
  void feed(const std::string& sandbox, const std::string& process, bool closes,
            std::function<Task<>(foreign::Api&)> ready = {});

  // What the work on these streams has thrown, or the cause of that. Null if its client has only left.
  std::optional<Error> explain(const Error& error) const;

  // Must follow open(). It tells of a failure as well as the protocol allows, and never throws.
  Task<> close(const std::optional<Error>& failure);

 private:
  Task<size_t> read(std::span<char> buffer) override;
  void abandon() override;
  Task<> run_feeder(Ask ask, std::function<Task<>(foreign::Api&)> ready);
  Task<> send(char stream, std::string_view bytes);
  void note_client_left();
  Task<> end_connection(bool has_failed);
  const char* content_type() const;

  Visit& visit_;
  Wanted wanted_;
  bool is_open_ = false;
  async::Stream* taken_over_ = nullptr;
  std::string read_ahead_;
  async::Clock::time_point quiet_until_;
  foreign::Api starter_;
  foreign::Api feeder_;  // What a client sent before it left still arrives, and then its end.
  bool has_client_left_ = false;
  bool is_feeding_ = false;
  bool is_abandoned_ = false;
  std::optional<Error> feeder_failure_;
  async::Event feeder_is_over_;
};

}  // namespace dsec::docker
