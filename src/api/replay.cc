#include "api/replay.h"

#include <fmt/format.h>

#include "api/operations.h"
#include "api/performer.h"
#include "async/alarm.h"
#include "base/text.h"
#include "codec/json.h"
#include "codec/request_json.h"
#include "journal/lines.h"

namespace dsec::api {
namespace {

using async::Task;

constexpr size_t kLongestLine = 256 * kMiB;
constexpr size_t kShortLine = kMiB;
constexpr size_t kMostDifferences = 100;
constexpr size_t kShownBytes = 4 * kKiB;
constexpr size_t kShownBefore = 256;
constexpr double kLeastPatience = 60;

// Times, ids and the like differ in any two runs.
constexpr std::array kComparedFields{"exit_code", "outcome",     "truncated",  "status", "type", "mode",
                                     "name",      "link_target", "kept_files", "files",  "exit", "entries"};

class LineReader {
 public:
  explicit LineReader(Context& context) : context_(context) {}

  // A long line has room in the node until the next is asked for.
  Task<std::optional<std::string>> next() {
    if (const node::InputRoom::Share last = std::move(room_); last.place)
      text_.erase(0, std::exchange(begin_, 0)).shrink_to_fit();
    for (size_t searched = begin_;;) {
      const size_t end = text_.find('\n', searched);
      if (end != std::string::npos || is_over_) {
        if (begin_ >= text_.size()) co_return std::nullopt;
        const size_t from = std::exchange(begin_, std::min(end, text_.size()) + 1);
        room_.shrink(text_.size());
        co_return text_.substr(from, begin_ - 1 - from);
      }
      text_.erase(0, std::exchange(begin_, 0));
      searched = text_.size();
      if (searched > kLongestLine) throw Error(Code::limit_exceeded, "a line of a log holds at most 256 MiB");
      if (searched > kShortLine && !room_.place) {
        room_ = co_await context_.services.replayed_lines.take(context_.place.project,
                                                               context_.exchange.hangup(), kLongestLine);
      }
      text_.resize(searched + 256 * kKiB);
      const size_t count = co_await context_.exchange.read(std::span(text_).subspan(searched));
      text_.resize(searched + count);
      is_over_ = count == 0;
    }
  }

 private:
  Context& context_;
  node::InputRoom::Share room_;
  std::string text_;
  size_t begin_ = 0;
  bool is_over_ = false;
};

boost::json::value comparable(const boost::json::value& value) {
  if (const boost::json::array* const items = value.if_array()) {
    boost::json::array kept;
    for (const boost::json::value& item : *items) kept.push_back(comparable(item));
    return kept;
  }
  if (!value.is_object()) return value;
  boost::json::object kept;
  for (const std::string_view name : kComparedFields) {
    const boost::json::value* const field = value.get_object().if_contains(name);
    if (field != nullptr) kept[name] = name == "files" ? *field : comparable(*field);
  }
  const boost::json::value* const size = value.get_object().if_contains("size");
  if (size != nullptr && kept["type"] == "file") kept["size"] = *size;
  return kept;
}

boost::json::object result_in(const journal::Outcome& outcome) {
  const journal::Entry entry{{}, journal::Outcome{.preface = outcome.preface, .result = outcome.result}};
  const boost::json::value result = journal::object_of(entry).at("result");
  return result.is_object() ? result.get_object() : boost::json::object();
}

boost::json::object difference(std::string_view field, boost::json::value expected,
                               boost::json::value actual) {
  return {{"field", field}, {"expected", std::move(expected)}, {"actual", std::move(actual)}};
}

// Shown from a little before the place where they part.
std::optional<boost::json::object> compare(const char* field, const journal::Bytes& expected,
                                           const journal::Bytes& actual) {
  const auto parting = std::ranges::mismatch(expected.kept, actual.kept);
  const bool agree = parting.in1 == expected.kept.end() || parting.in2 == actual.kept.end();
  if (agree && expected.size == actual.size) return std::nullopt;
  const size_t at = parting.in1 - expected.kept.begin();
  const size_t from = at - std::min(at, kShownBefore);
  boost::json::object found = difference(field, codec::as_text(expected.kept.substr(from, kShownBytes)),
                                         codec::as_text(actual.kept.substr(from, kShownBytes)));
  found["offset"] = at;
  return found;
}

std::optional<boost::json::object> compare(const std::string& operation, const journal::Outcome& expected,
                                           const journal::Outcome& actual) {
  const auto code_of = [](const journal::Outcome& outcome) {
    return outcome.error ? boost::json::value(name_of(outcome.error->code())) : nullptr;
  };
  const auto shown = [](const journal::Outcome& outcome) {
    return outcome.error ? boost::json::value(codec::object_of(*outcome.error)) : nullptr;
  };
  if (code_of(expected) != code_of(actual)) return difference("error", shown(expected), shown(actual));
  if (expected.error) return std::nullopt;
  const bool has_result = operation != "spawn" && operation != "open_shell" && operation != "kill";
  if (has_result && expected.result.is_whole()) {
    const boost::json::value wanted = comparable(result_in(expected));
    boost::json::value found = comparable(result_in(actual));
    for (const auto& [name, value] : wanted.get_object()) {
      if (codec::canonical(found.get_object()[name]) != codec::canonical(value))
        return difference(name, value, found.get_object()[name]);
    }
  }
  if (operation == "download" || operation == "screenshot") return std::nullopt;  // They have times in them.
  if (auto found =
          compare(journal::has_two_outputs(operation) ? "stdout" : "output", expected.output, actual.output))
    return found;
  return compare("stderr", expected.error_output, actual.error_output);
}

// Those that change nothing in the sandbox and would wait, or that reach beyond it.
bool is_passed_over(const journal::Entry& entry) {
  const journal::Operation& operation = entry.operation;
  for (const char* const name :
       {"create", "stop", "pause", "resume", "fork", "pack_diff", "model_call", "connect", "set_deadline"}) {
    if (operation.name == name) return true;
  }
  const auto is = [&](const char* name, const char* value) {
    const boost::json::value* const found = operation.arguments.if_contains(name);
    return found != nullptr && *found == value;
  };
  if (operation.name == "lend_file") return !is("write", "true");
  if (operation.name == "read_output") return !is("follow", "false");
  return operation.name == "wait" && (!entry.outcome || entry.outcome->error);
}

// Such a failure says nothing of the log.
bool is_replays_own(const Error& error, const journal::Outcome& expected) {
  if (expected.error && expected.error->code() == error.code()) return false;
  return error.fault() == Fault::platform || error.code() == Code::permission_denied ||
         error.code() == Code::sandbox_stopped;
}

class Replay {
 public:
  Replay(Context& context, bool goes_on) : context_(context), goes_on_(goes_on) {}

  Task<boost::json::object> run() {
    LineReader lines(context_);
    while (differences_.empty() || (goes_on_ && differences_.size() < kMostDifferences)) {
      const std::optional<std::string> line = co_await lines.next();
      if (!line) break;
      ++line_number_;
      if (trim(without_bom(*line)).empty()) continue;
      journal::Entry entry = parse(*line);
      if (is_passed_over(entry)) {
        ++passed_over_;
      } else {
        co_await play(entry);
      }
    }
    boost::json::object summary;
    summary["replayed"] = replayed_;
    summary["passed_over"] = passed_over_;
    summary["differences"] = std::move(differences_);
    co_return summary;
  }

 private:
  journal::Entry parse(const std::string& line) const try {
    journal::Entry entry =
        journal::entry_from(codec::parse_request_json(line, "the entry", {.values = 4'000'000, .depth = 64}));
    const std::string& name = entry.operation.name;
    if (find_logged(name) == nullptr && name != "dropped" && !is_passed_over(entry))
      throw Error(Code::invalid_argument, "there is no operation " + quote(name));
    return entry;
  } catch (const Error& error) {
    throw error.within(fmt::format("line {} of the log", line_number_));
  }

  void note(const journal::Entry& entry, boost::json::object found) {
    found.insert({{"number", line_number_}, {"operation", entry.operation.name}});
    differences_.push_back(std::move(found));
  }

  // An operation that had no end is given the time that it had, and whatever comes of it will do.
  Task<> play(journal::Entry& entry) {
    journal::Operation& operation = entry.operation;
    const Logged* const logged = find_logged(operation.name);
    if (logged == nullptr || !logged->can_be_replayed() || operation.dropped_arguments > 0 ||
        !operation.input.is_whole())
      co_return note(entry, difference("dropped", nullptr, nullptr));
    const journal::Outcome expected = entry.outcome.value_or(journal::Outcome{.duration = kLeastPatience});
    const bool was_cut_off = !entry.outcome || (expected.error && expected.error->fault() == Fault::platform);
    // Later lines name the process by the id that it had.
    if (boost::json::object result = result_in(expected);
        logged->repeat == Logged::Repeat::joins && result.contains("id"))
      operation.arguments["id"] = result["id"];

    iam::Caller caller(context_.caller.directory(), context_.caller.token());
    if (context_.caller.confinement()) caller.confine_to(*context_.caller.confinement());
    caller.work_in(context_.caller.project());
    async::Cancellation cut_off;
    const async::Cancellation::Hook hook(context_.exchange.hangup(), [&] { cut_off.request(); });
    const double duration = std::clamp(expected.duration, 0.0, 1e7);
    const double patience = was_cut_off ? std::max(duration, 1.0) : kLeastPatience + 10 * duration;
    const async::Alarm alarm(context_.services.loop, async::Clock::now() + async::from_seconds(patience),
                             [&] { cut_off.request(); });
    const journal::Outcome actual = co_await perform(context_, caller, context_.subject, operation, cut_off);
    if (context_.exchange.hangup().is_requested()) throw async::client_hung_up();
    ++replayed_;
    if (was_cut_off) co_return;
    if (cut_off.is_requested()) co_return note(entry, difference("duration", duration, patience));
    if (actual.error && is_replays_own(*actual.error, expected))
      throw actual.error->within(fmt::format("line {} of the log", line_number_));
    if (auto found = compare(operation.name, expected, actual)) note(entry, std::move(*found));
  }

  Context& context_;
  bool goes_on_;
  size_t line_number_ = 0;
  size_t replayed_ = 0;
  size_t passed_over_ = 0;
  boost::json::array differences_;
};

}  // namespace

Task<boost::json::object> replay_log(Context& context, bool goes_on) {
  Replay replay(context, goes_on);
  co_return co_await replay.run();
}

}  // namespace dsec::api
