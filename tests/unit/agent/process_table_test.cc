#include "agent/process_table.h"

#include "support/errors.h"

namespace dsec::agent {
namespace {

using test::fails_with;

wire::Run named(const std::string& id, bool resumes = false) { return {.id = id, .resumes = resumes}; }

void run_to_end(ProcessTable& table, const std::string& id, bool is_delivered) {
  const auto process = table.admit(named(id)).first;
  process->end({});
  if (is_delivered) table.note_delivered(process);
  table.advance();
}

TEST(ProcessTable, AResumedCommandStartsOnlyIfItNeverDid) {
  ProcessTable table(-1);
  EXPECT_TRUE(table.admit(named("a", true)).second);
  EXPECT_FALSE(table.admit(named("a", true)).second);
  EXPECT_TRUE(fails_with(Code::process_exists, "'a'", [&] { table.admit(named("a")); }));

  run_to_end(table, "b", true);  // With no patience it is forgotten at once.
  EXPECT_TRUE(fails_with(Code::output_lost, "'b'", [&] { table.admit(named("b", true)); }));
  EXPECT_TRUE(fails_with(Code::process_not_found, "no longer", [&] { table.find("b"); }));
}

TEST(ProcessTable, DeliveredResultsDoNotPushOutOneThatIsAwaited) {
  ProcessTable table(-1);
  run_to_end(table, "awaited", false);
  for (int i = 0; i < 5000; ++i) run_to_end(table, std::to_string(i), true);
  EXPECT_TRUE(table.find("awaited")->has_ended());

  for (int i = 0; i < 1024; ++i) run_to_end(table, "later-" + std::to_string(i), false);
  EXPECT_TRUE(fails_with(Code::output_lost, "awaited", [&] { table.admit(named("awaited", true)); }));
}

TEST(ProcessTable, OnlySoManyAreKnownToHaveRun) {
  ProcessTable table(-1);
  for (int i = 0; i <= 65'536; ++i) run_to_end(table, std::to_string(i), true);
  EXPECT_TRUE(fails_with(Code::output_lost, "'1'", [&] { table.admit(named("1", true)); }));
  EXPECT_TRUE(table.admit(named("0", true)).second);
}

TEST(ProcessTable, SpawnedProcessesHaveALimit) {
  ProcessTable table(-1);
  const auto spawn = [&](int i) {
    table.admit({.id = std::to_string(i), .kind = wire::ProcessKind::spawned});
  };
  for (int i = 0; i < 1024; ++i) spawn(i);
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "1024", [&] { spawn(1024); }));
  EXPECT_TRUE(table.admit(named("command")).second);
}

}  // namespace
}  // namespace dsec::agent
