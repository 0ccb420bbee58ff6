#include <deque>

#include "base/text.h"
#include "base/units.h"
#include "docker/container.h"
#include "docker/routes.h"
#include "docker/streams.h"

namespace dsec::docker {
namespace {

// Lets the client in only when the node holds the sandbox for it, or a quick command's output could be gone.
class Attachment : public foreign::Listener {
 public:
  Attachment(Streams& streams, std::function<void()> on_open)
      : streams_(streams), on_open_(std::move(on_open)) {}

  Task<> preface(const json::object& /*object*/) override {
    if (streams_.is_open()) co_return;
    co_await streams_.open();
    on_open_();
  }
  Task<> data(std::string_view bytes, bool is_error_output) override {
    return streams_.data(bytes, is_error_output);
  }

 private:
  Streams& streams_;
  std::function<void()> on_open_;
};

// Keeps the last lines of each stream, since their order between the two is not known.
class Tail : public foreign::Listener {
 public:
  explicit Tail(size_t lines) : most_(lines) {}

  Task<> data(std::string_view bytes, bool is_error_output) override {
    auto& [lines, size] = streams_.at(is_error_output ? 0 : 1);
    while (!bytes.empty()) {
      if (lines.empty() || lines.back().ends_with('\n')) lines.emplace_back();
      const std::string_view part = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
      lines.back() += part;
      size += part.size();
      bytes.remove_prefix(part.size());
      for (; lines.size() > most_ || size > 16 * kMiB; lines.pop_front()) size -= lines.front().size();
    }
    co_return;
  }

  Task<> send(Streams& streams) const {
    for (const Kept& kept : streams_) {
      for (const std::string& line : kept.lines) co_await streams.data(line, &kept == streams_.data());
    }
  }

 private:
  struct Kept {
    std::deque<std::string> lines;
    size_t bytes = 0;
  };

  size_t most_;
  std::array<Kept, 2> streams_;  // Stderr first.
};

// A run that never started has no output, and neither has one that is forgotten or removed.
Task<> read_run(Visit& visit, const Container& container, int64_t run, bool follows,
                foreign::Listener& listener, foreign::Position& position) {
  Ask ask = ask_sandbox("GET", container.sandbox(), {"main", "output"});
  ask.query.emplace_back("run", std::to_string(run));
  ask.query.emplace_back("follow", follows ? "true" : "false");
  try {
    co_await foreign::follow_output(visit.api, ask, listener, position);
  } catch (const Error& error) {
    const bool is_forgotten = error.code() == Code::output_lost && position.may_skip;
    const bool is_refused = error.code() == Code::permission_denied || error.code() == Code::unauthenticated;
    if (is_refused || (error.fault() == Fault::platform && !is_forgotten)) throw;
  }
}

// Gives where it ended in the run that is going on.
Task<foreign::Position> read_past(Visit& visit, const Container& container, foreign::Listener& listener) {
  constexpr int64_t kMostRuns = 64;
  foreign::Position position;
  for (int64_t run = std::max<int64_t>(container.runs() - kMostRuns, 0) + 1; run <= container.runs(); ++run) {
    position = {.may_skip = true};
    co_await read_run(visit, container, run, false, listener, position);
  }
  if (!container.is_running()) position = {};
  co_return position;
}

Task<foreign::Position> skip_past(Visit& visit, const Container& container) {
  foreign::Position position;
  if (!container.is_running()) co_return position;
  const Ask ask = ask_sandbox("GET", container.sandbox(), {"processes", main_process(container.runs())});
  const json::object process = co_await visit.api.call(ask);
  position.offsets = {process.at("stdout_size").to_number<uint64_t>(),
                      process.at("stderr_size").to_number<uint64_t>()};
  position.may_skip = true;
  co_return position;
}

Wanted wanted_by(const Visit& visit, const Container& container) {
  return {visit.flag("stdout"), visit.flag("stderr"), container.config.has_terminal};
}

Task<> finish(Streams& streams, Task<> work) {
  std::optional<Error> failure;
  try {
    co_await std::move(work);
    if (!streams.is_open()) co_await streams.open();
  } catch (const std::exception&) {
    if (!streams.is_open()) throw;
    failure = streams.explain(current_error());
  }
  co_await streams.close(failure);
}

Task<> serve_attachment(Visit& visit, const Container& container, Streams& streams) {
  const std::string sandbox = container.sandbox();
  const int64_t run = container.current_run();
  Attachment attachment(streams, [&] {
    if (!visit.flag("stdin") || !visit.flag("stream") || !container.config.opens_stdin) return;
    const auto ready = [](const std::string& id, int64_t number, foreign::Api& api) -> Task<> {
      co_await await_run(api, id, "started", number);
    };
    streams.feed(sandbox, main_process(run), container.config.closes_stdin,
                 std::bind_front(ready, sandbox, run));
  });
  Task<foreign::Position> past =
      visit.flag("logs") ? read_past(visit, container, attachment) : skip_past(visit, container);
  foreign::Position position = co_await std::move(past);
  if (visit.flag("stream")) co_await read_run(visit, container, run, true, attachment, position);
}

Task<> serve_logs(Visit& visit, const Container& container, Streams& streams) {
  constexpr size_t kMostTailLines = 1'000'000;
  const std::optional<size_t> lines = parse_number<size_t>(visit.query("tail"));
  Attachment attachment(streams, [] {});
  Tail tail(std::min(lines.value_or(0), kMostTailLines));
  foreign::Listener& listener = lines ? static_cast<foreign::Listener&>(tail) : attachment;
  foreign::Position position = co_await read_past(visit, container, listener);
  if (!streams.is_open()) co_await streams.open();
  co_await tail.send(streams);
  if (visit.flag("follow") && container.is_running())
    co_await read_run(visit, container, container.runs(), true, streams, position);
}

}  // namespace

Task<> attach(Visit& visit) {
  const Container container = co_await find_container(visit, visit.subject);
  container.require_unpaused();
  Streams streams(visit, wanted_by(visit, container));
  co_await finish(streams, serve_attachment(visit, container, streams));
}

Task<> read_logs(Visit& visit) {
  visit.refuse_queries({"timestamps", "since", "until"});
  if (!visit.flag("stdout") && !visit.flag("stderr"))
    throw Objection(400, "you must choose at least one stream");
  const Container container = co_await find_container(visit, visit.subject);
  Wanted wanted = wanted_by(visit, container);
  wanted.is_by_line = true;
  Streams streams(visit, wanted);
  co_await finish(streams, serve_logs(visit, container, streams));
}

Task<> resize_container(Visit& visit) {
  const Container container = co_await find_container(visit, visit.subject);
  container.require_running();
  const std::string sandbox = container.sandbox();
  const std::string process = main_process(container.runs());
  co_await resize(visit, sandbox, process);
}

}  // namespace dsec::docker
