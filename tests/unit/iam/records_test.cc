#include "iam/database.h"
#include "iam/plans.h"
#include "iam/stored_form.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace dsec::iam {
namespace {

using test::fails_with;
using testing::ElementsAre;

TEST(Rights, HaveTheShortestNames) {
  EXPECT_THAT(names_of(parse_rights({"project.read", "PROJECT.MANAGE", "log.*"})),
              ElementsAre("log.read", "project.*"));
  EXPECT_THAT(names_of(parse_rights({"*"})), ElementsAre("*"));
  for (const char* const bad : {"", "sandbox", "sand*", ".*", "*.read"})
    EXPECT_TRUE(fails_with(Code::invalid_argument, "no right", [&] { parse_rights({bad}); })) << bad;
}

// These are format 1, which every later release must read.
TEST(StoredForm, StaysAsItIs) {
  const std::map<std::string, std::string> stored{
      {"project a/b ",
       R"({"path":"a/b","id":"1","quota":{"sandboxes":5,"cpu_cores":1500},"created_at":1E0})"},
      {"principal / ann@/", R"({"id":"ann@/","quota":{},"created_at":1E0})"},
      {"grant a ann@/ 1", R"({"id":"1","principal":"ann@/","project":"a","rights":["sandbox.*"],"job":"j",)"
                          R"("sandboxes":[],"givers":["bob@/"],"givers_tokens":["tk-1"],"created_at":1E0})"},
      {"share a b x:1",
       R"({"project":"a","image":"x:1","to":"b","givers":[],"givers_tokens":[],"created_at":1E0})"},
      {"token a tk-2",
       R"({"id":"tk-2","hash":"00","principal":"ann@/","project":"a","rights":["*"],"job":null,)"
       R"("sandboxes":["s"],"maker":"tk-1","note":"n","life":1E0,"expires_at":2E0,"revoked_at":null,"created_at":1E0})"}};
  for (const auto& [key, value] : stored) {
    const Record record = parse_stored(key, value);
    EXPECT_EQ(stored_key(record), key);
    EXPECT_EQ(stored_value(record), value);
    EXPECT_TRUE(fails_with(Code::unreadable_data, "damaged", [name = key] { parse_stored(name, "{}"); }));
  }
}

TEST(Database, RefusesANewerFormat) {
  const test::Scratch scratch;
  sql::Database(scratch / "iam.db").execute("PRAGMA user_version = 99");
  EXPECT_TRUE(fails_with(Code::unreadable_data, "format 99", [&] { Database(scratch / "iam.db"); }));
}

TEST(Database, RefusalsPushOutOnlyTheirCallersOwn) {
  const test::Scratch scratch;
  Database database(scratch / "iam.db");
  database.commit({}, Deed{.principal = "ann@a", .project = "a/kept"});
  database.commit({}, Deed{.principal = "bob@a", .project = "a/kept", .refusal = "no"});
  database.commit({}, Deed{.principal = "ann@a", .project = "a/lost", .refusal = "no"});
  for (int count = 0; count < 10'300; ++count)
    database.commit({}, Deed{.principal = "ann@a", .project = "a-b", .refusal = "no"});
  EXPECT_THAT(database.history("a", INT64_MAX, 9),
              ElementsAre(testing::Field(&Deed::number, 2), testing::Field(&Deed::number, 1)));
}

class Managed : public testing::Test {
 protected:
  Managed() {
    directory_.now = [this] { return now_; };
    directory_.apply(create_project(admin_, "a", {}));
  }

  std::string make_token(const std::string& maker, const TokenRequest& request) {
    Caller caller(directory_, maker);
    const Change change = create_token(caller, request, new_secret());
    directory_.apply(change);
    return std::get<Token>(change.put.back()).id;
  }

  double now_ = 1e9;
  Directory directory_;
  Caller admin_{directory_, ""};
};

TEST_F(Managed, TwoWhoGaveToEachOtherKeepNothingOfTheirOwn) {
  for (const char* const id : {"ann@a", "bob@a"}) directory_.apply(create_principal(admin_, id, {}));
  directory_.apply(grant(admin_, "ann@a", {"a", kAllRights}));
  Caller ann(directory_, make_token("", {"a", "ann@a"}));
  Caller bob(directory_, make_token("", {"a", "bob@a"}));
  directory_.apply(grant(ann, "bob@a", {"a", kAllRights}));
  directory_.apply(grant(bob, "ann@a", {"a", kAllRights}));
  directory_.apply(revoke_token(admin_, make_token("", {"a"})));
  EXPECT_EQ(bob.rights_at({"a"}), kAllRights);
  for (const Grant* const each : directory_.all<Grant>().within("a")) {
    if (each->giver.principals.empty()) directory_.apply({.removed = {*each}});
  }
  EXPECT_EQ(ann.rights_at({"a"}) | bob.rights_at({"a"}), Rights());
}

TEST_F(Managed, OnlySoManyGrantsAreFollowed) {
  const auto name = [](int number) { return "p" + std::to_string(number) + "@a"; };
  for (int number = 1; number <= 513; ++number) {
    directory_.apply(create_principal(admin_, name(number), {}));
    Caller giver(directory_, number == 1 ? "" : make_token("", {"a", name(number - 1)}));
    directory_.apply(grant(giver, name(number), {"a", kAllRights}));
  }
  EXPECT_EQ(directory_.common_rights({name(512)}, {"a"}), kAllRights);
  EXPECT_EQ(directory_.common_rights({name(513)}, {"a"}), Rights());
}

TEST_F(Managed, ALineOfTokensEndsAndIsForgotten) {
  std::string token;
  for (int count = 0; count < 16; ++count) token = make_token(token, {"a"});
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "16 long", [&] { make_token(token, {"a"}); }));
  EXPECT_THAT(forget_tokens(directory_, "", now_ + 29 * 24 * 3600).removed, testing::IsEmpty());
  EXPECT_EQ(forget_tokens(directory_, "", now_ + 31 * 24 * 3600).removed.size(), 16);
}

TEST_F(Managed, GiftsLastAsLongAsTheTokenThatGaveThem) {
  directory_.apply(create_principal(admin_, "ann@a", {}));
  Caller giver(directory_, make_token("", {.project = "a", .expires_in = 10}));
  directory_.apply(grant(giver, "ann@a", {"a", kAllRights}));
  directory_.apply(share(giver, "a", kEveryImage, "b"));
  const auto stand = [&] {
    return std::pair(directory_.common_rights({"ann@a"}, {"a"}) == kAllRights,
                     directory_.is_shared("a", "x", "b/c"));
  };
  EXPECT_EQ(stand(), std::pair(true, true));
  now_ += 11;
  EXPECT_EQ(stand(), std::pair(false, false));
  EXPECT_EQ(forget_tokens(directory_, "", now_).removed.size(), 3);
  directory_.apply(renew_token(admin_, giver.token(), {}, {}));
  EXPECT_EQ(stand(), std::pair(true, true));
}

TEST_F(Managed, NoProjectCanTakeAllItsParentsRecords) {
  const std::string deep = "a/b/c/d/e/f/g";
  directory_.apply(create_project(admin_, deep, {}));
  for (size_t count = 1; count < Directory::kMostRecordsInProject / 64; ++count)
    directory_.apply(create_project(admin_, deep + "/" + std::to_string(count), {}));
  EXPECT_THAT(directory_.find_lack_of_room(create_project(admin_, deep + "/x", {})).value().what(),
              testing::HasSubstr("at most 1562"));
  EXPECT_FALSE(directory_.find_lack_of_room(create_project(admin_, deep + "x", {})));
  EXPECT_FALSE(directory_.find_lack_of_room(set_project_quota(admin_, deep + "/1", {1})));
}

}  // namespace
}  // namespace dsec::iam
