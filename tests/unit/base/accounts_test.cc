#include "base/accounts.h"

#include "support/errors.h"
#include "support/scratch.h"

namespace dsec {
namespace {

using test::fails_with;
using testing::ElementsAre;

constexpr std::string_view kPasswd =
    "# a comment\n\nbroken:x\nroot:x:0:0::/admin:/bin/sh\r\nann:x:1000:100::/home/ann:/bin/sh\n"
    "far:x:1073741824:0::/:/bin/sh";
constexpr std::string_view kGroup = "users:x:100:ann\nstaff:x:50:bo,ann\r\nanne:x:60:anne\n";

TEST(Accounts, ANameOrANumberGivesTheHomeAndEveryGroup) {
  for (const char* user : {"ann", "1000"}) {
    const Account account = resolve_account(user, kPasswd, kGroup);
    EXPECT_EQ(account.uid, 1000);
    EXPECT_EQ(account.home, "/home/ann");
    EXPECT_THAT(account.groups, ElementsAre(100, 50));
  }
}

TEST(Accounts, ANamedGroupReplacesTheOthers) {
  EXPECT_THAT(resolve_account("ann:staff", kPasswd, kGroup).groups, ElementsAre(50));
  EXPECT_EQ(resolve_account("7:8", "", "").gid, 8);
}

TEST(Accounts, RootAndNumbersNeedNoEntry) {
  EXPECT_EQ(resolve_account("root", kPasswd, kGroup).home, "/admin");
  EXPECT_EQ(resolve_account("root", "", "").home, "/root");
  EXPECT_EQ(resolve_account("root", "root:x:5:5::/:/bin/sh", "").uid, 0);
  EXPECT_EQ(resolve_account("4242", kPasswd, kGroup).home, "/");
}

TEST(Accounts, WhatIsUnknownOrUnmappedIsNamed) {
  for (const char* user : {"bo", "broken", "far", "1073741824", "-1"}) {
    EXPECT_TRUE(fails_with(Code::unknown_user, user, [&] { resolve_account(user, kPasswd, kGroup); }));
  }
  EXPECT_TRUE(
      fails_with(Code::unknown_user, "'wheel'", [] { resolve_account("ann:wheel", kPasswd, kGroup); }));
}

TEST(Accounts, FilesThatAreTrapsCountAsEmpty) {
  const test::Scratch root;
  root.sh("mkdir etc; mkfifo etc/group; ln -s /../../etc/passwd etc/passwd");
  const Fd dir = open_at(AT_FDCWD, root.path(), O_PATH);
  EXPECT_EQ(find_account(dir.get(), "root").uid, 0);
  EXPECT_TRUE(fails_with(Code::unknown_user, "nobody", [&] { find_account(dir.get(), "nobody"); }));
}

}  // namespace
}  // namespace dsec
