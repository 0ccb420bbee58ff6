#include <gmock/gmock.h>

#include <boost/json/parse.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "async/loop.h"
#include "base/text.h"
#include "codec/json.h"
#include "journal/lines.h"
#include "journal/logs.h"
#include "support/scratch.h"

namespace dsec::journal {
namespace {

using async::Task;

// One node's life on a directory.
class Life {
 public:
  explicit Life(const test::Scratch& scratch) : logs_(loop_, scratch / "logs", {.size_mb = 1}) {}

  // The work gives `output`, or throws `error`.
  Outcome once(const std::string& key, const std::string& output, std::optional<Code> error = {}) {
    Operation operation{.name = "exec", .key = key};
    operation.fingerprint = operation.take_fingerprint();
    work_ = [&, this](bool is_repeat, Outcome& outcome, async::Cancellation& /*stop*/) {
      runs.push_back(key + (is_repeat ? " again" : ""));
      if (error) throw Error(*error, "as told");
      outcome.output = Bytes::of(output);
      return async::yield();
    };
    Outcome outcome;
    loop_.run(run(operation, outcome));
    return outcome;
  }

  std::vector<Entry> entries() {
    async::CollectedOutput output;
    loop_.run(send(output));
    std::vector<Entry> found;
    for (const std::string_view line : split(output.bytes, '\n')) {
      if (!line.empty()) found.push_back(entry_from(boost::json::parse(line)));
    }
    return found;
  }

  std::vector<std::string> runs;

 private:
  Task<> run(const Operation& operation, Outcome& outcome) {
    co_await log_->load();
    try {
      const auto found = co_await log_->once(operation, work_, hangup_);
      outcome = *found;
    } catch (const Error& error) {
      outcome.error = error;
    }
  }
  Task<> send(async::Output& output) { co_await logs_.send("id", output); }

  async::Loop loop_;
  Logs logs_;
  std::shared_ptr<Log> log_ = logs_.open("id", false);
  Log::Work work_;
  async::Cancellation hangup_;
};

TEST(Log, RunsAKeyAgainOnlyIfItWasRefusedOrCutOff) {
  const test::Scratch scratch;
  {
    Life first(scratch);
    first.once("done", "1");
    first.once("failed", "", Code::no_shell);
    first.once("refused", "", Code::invalid_argument);
    first.once("cut", "", Code::unavailable);
    first.once("cut", "", Code::overloaded);
  }
  Life second(scratch);
  EXPECT_EQ(second.once("done", "2").output.kept, "1");
  EXPECT_EQ(second.once("failed", "2").error.value().code(), Code::no_shell);
  EXPECT_EQ(second.once("refused", "2").output.kept, "2");
  EXPECT_EQ(second.once("cut", "2").output.kept, "2");
  EXPECT_THAT(second.runs, testing::ElementsAre("refused", "cut again"));
}

TEST(Log, KeepsWhatCameBeforeAnyPlaceWhereItIsCutOrTurnsToZeros) {
  std::mt19937 random(13);
  for (int round = 0; round < 100; ++round) {
    const test::Scratch scratch;
    const std::string path = scratch / "logs/id";
    std::vector<std::string> outputs(4);
    std::vector<uint64_t> ends;
    {
      Life first(scratch);
      for (std::string& output : outputs) {
        output.resize(random() % 50);
        std::ranges::generate(output, [&] { return static_cast<char>(random()); });
        first.once(std::to_string(ends.size()), output);
        ends.push_back(std::filesystem::file_size(path));
      }
    }
    const bool has_zeros = round % 2 == 1;
    const uint64_t cut = has_zeros ? ends[random() % ends.size()] : random() % ends.back();
    std::filesystem::resize_file(path, cut);
    if (has_zeros) std::filesystem::resize_file(path, cut + 4096);

    Life second(scratch);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (ends[index] > cut) outputs[index] = "anew";
      EXPECT_EQ(second.once(std::to_string(index), "anew").output.kept, outputs[index]) << round;
    }
    std::vector<std::string> shown;
    for (const Entry& entry : second.entries()) shown.push_back(entry.outcome.value().output.kept);
    EXPECT_EQ(shown, outputs) << round;
  }
}

TEST(Log, PassesOverARecordWithAFieldOfTheWrongKind) {
  for (const auto& [whole, damaged] :
       {std::pair(R"("key":"a")", R"("key":[1])"), std::pair(R"("arguments":{})", R"("arguments":[])"),
        std::pair(R"("status":200)", R"("status":"a")")}) {
    const test::Scratch scratch;
    {
      Life first(scratch);
      first.once("a", "1");
      first.once("b", "2");
    }
    std::string bytes = scratch.read("logs/id");
    std::ofstream(scratch / "logs/id") << bytes.replace(bytes.find(whole), std::strlen(whole), damaged);

    Life second(scratch);
    EXPECT_EQ(second.once("b", "anew").output.kept, "2") << damaged;
    EXPECT_EQ(second.entries().back().operation.name, "dropped") << damaged;
  }
}

TEST(Log, OfALaterFormatIsRefusedAndLeftAsItIs) {
  const test::Scratch scratch;
  Life life(scratch);
  const std::string later = std::string("dsec-log\2") + std::string(100, '\0');
  std::ofstream(scratch / "logs/id") << later;
  EXPECT_THAT([&] { life.entries(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("use a newer dsec")));
  EXPECT_EQ(scratch.read("logs/id"), later);
}

TEST(Fingerprint, GoesByMeaningAndNotBySpelling) {
  const auto of = [](const char* text) { return codec::canonical(boost::json::parse(text)); };
  EXPECT_EQ(of(R"({"a": 1, "b": {"y": [2], "x": null}})"), of(R"({"b": {"y": [2.0]}, "a": 1.0})"));
  EXPECT_NE(of(R"({"a": ["x", "y"]})"), of(R"({"a": ["x,y"]})"));
  EXPECT_NE(of(R"({"a": 1})"), of(R"({"a": "1"})"));
}

}  // namespace
}  // namespace dsec::journal
