#include "node/records.h"

#include <boost/json.hpp>

#include "node/record_form.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace dsec::node {
namespace {

using testing::ElementsAre;
using testing::Field;

Record full_record(const std::string& id) {
  Record record{.id = id, .image_digests = {"sha256:1", "sha256:2"}, .created_at = 1.5};
  record.spec = {.container_image = "base",
                 .workspace = "work",
                 .toolkits = {"a", "b"},
                 .memory_limit_mb = 64,
                 .cpu_cores_limit = 0.25,
                 .pids_limit = 9,
                 .init_user = "ann",
                 .env = {{"SECRET", "'); DROP TABLE sandboxes; --"}},
                 .workdir = "/repo",
                 .ttl_running_stop = 2.5,
                 .job = "job '" + id,
                 .labels = {{"é", "\"\n"}},
                 .qos = "best_effort",
                 .disk_limit_mb = 77,
                 .movable = true,
                 .node_labels = {{"pool", "cloud"}}};
  record.inherit({{"A=1"}, "bob", "/app", {"init", "--"}, {"serve"}});
  return record;
}

TEST(Records, ARecordTravelsAsJsonToItsLastDigit) {
  Record record = full_record("full");
  record.created_at = 1798711091.2345679;
  record.spec.cpu_cores_limit = 0.1 + 0.2;
  record.spec.computer.emplace().display = "vga";
  const Record carried = record_from_json(boost::json::parse(boost::json::serialize(record_to_json(record))));
  EXPECT_EQ(carried.spec, record.spec);
  EXPECT_EQ(carried.created_at, record.created_at);
  EXPECT_EQ(carried.inherited, record.inherited);
  EXPECT_EQ(record_from_json(record_to_json({})).spec, SandboxSpec());
}

TEST(Records, UsesOfImagesCountEachSandboxOnce) {
  const test::Scratch scratch;
  Records records(scratch / "db");
  records.add({.id = "live", .image_digests = {"a", "b", "b"}});
  records.add({.id = "ended", .image_digests = {"b"}});
  records.add({.id = "cancelled"});
  records.set_end("ended", {EndReason::requested});
  EXPECT_THAT(records.image_uses(), ElementsAre(testing::Pair("b", 2), testing::Pair("a", 1)));
}

TEST(Records, EveryFieldSurvivesAReopening) {
  const test::Scratch scratch;
  std::string node_id;
  {
    Records records(scratch / "db");
    node_id = records.node_id();
    records.add(full_record("full"));
    records.add({.id = "bare"});
  }
  Records records(scratch / "db");
  EXPECT_EQ(records.node_id(), node_id);
  EXPECT_EQ(records.find("full")->spec, full_record("full").spec);
  EXPECT_EQ(records.find("full")->image_digests, full_record("full").image_digests);
  EXPECT_EQ(records.find("full")->inherited, (Setting{"bob", {{"A", "1"}}, "/app"}));
  EXPECT_THAT(records.find("full")->entrypoint, ElementsAre("init", "--"));
  EXPECT_THAT(records.find("full")->cmd, ElementsAre("serve"));
  EXPECT_EQ(records.find("bare")->spec, SandboxSpec());
  EXPECT_EQ(records.without_end().size(), 2);
  EXPECT_FALSE(records.find("other"));
}

TEST(Records, PrecedentsGoWithTheirSandbox) {
  const test::Scratch scratch;
  Records records(scratch / "db");
  records.add(full_record("a"));
  records.add_precedents("a", {1, 2, 1});
  EXPECT_THAT(records.precedents("a"), ElementsAre(1, 2));
  records.set_end("a", {EndReason::requested, "", 2});
  records.add_precedents("a", {3});
  EXPECT_THAT(records.precedents("a"), ElementsAre());
}

TEST(Records, AnEndIsKeptAndTheEnvironmentIsNot) {
  const test::Scratch scratch;
  Records records(scratch / "db");
  records.add(full_record("a"));
  records.set_end("a", {EndReason::idle, "why", 3, 4096, 0.5});
  const Record record = *records.find("a");
  EXPECT_EQ(record.end->reason, EndReason::idle);
  EXPECT_EQ(record.end->message, "why");
  EXPECT_EQ(record.end->peak_memory_bytes, 4096);
  EXPECT_EQ(record.end->cpu_seconds, 0.5);
  EXPECT_TRUE(record.setting().env.empty());
  EXPECT_TRUE(records.without_end().empty());
}

TEST(Records, TheLastEndedAreFoundByJobAndLabel) {
  const test::Scratch scratch;
  Records records(scratch / "db");
  double at = 0;
  for (const char* id : {"a", "b", "c"}) {
    records.add(full_record(id));
    records.set_end(id, {EndReason::requested, "", ++at});
  }
  EXPECT_THAT(records.last_ended({}, 2), ElementsAre(Field(&Record::id, "c"), Field(&Record::id, "b")));
  EXPECT_THAT(records.last_ended({.job = "job 'a"}, 2), ElementsAre(Field(&Record::id, "a")));
  EXPECT_THAT(records.last_ended({.labels = {{"é", "other"}}}, 2), ElementsAre());
}

TEST(Records, OnlyTheLastEndedAreKeptAndAllAreSearched) {
  const test::Scratch scratch;
  Records(scratch / "db").add(full_record("last"));
  sql::Database(scratch / "db").execute(R"(
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100100)
    INSERT INTO sandboxes (id, backend, container_image, memory_limit_mb, pids_limit, init_user, workdir,
        ttl_running_stop, created_at, toolkits, image_digests, env, labels, end_reason, end_message, ended_at)
      SELECT n, 'container', 'a', 16, 1, '', '', 1, n, '[]', '[]', '{}', '{}', 'idle', '', n FROM numbers)");
  Records records(scratch / "db");
  records.set_end("last", {EndReason::requested, "", 200'000});
  EXPECT_FALSE(records.find("100"));
  EXPECT_TRUE(records.find("102"));
  size_t seen = 0;
  const auto any = [](const Summary& /*summary*/) { return true; };
  for (int64_t cursor = 0; records.visit_ended(cursor, 1000, any, [&](Summary& /*summary*/) { ++seen; });) {
  }
  EXPECT_EQ(seen, 100'001);
}

TEST(Records, ADamagedFileIsNamed) {
  const test::Scratch scratch;
  scratch.sh("seq 1000 > db");
  EXPECT_TRUE(test::fails_with(Code::unreadable_data, scratch / "db", [&] { Records(scratch / "db"); }));
}

}  // namespace
}  // namespace dsec::node
