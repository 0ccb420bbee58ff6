// A user on one line, and then what stands for both /etc/passwd and /etc/group of a sandbox.

#include "base/accounts.h"

#include "e2b/account_file.h"
#include "target.h"

namespace dsec::fuzz {

bool examine(std::string_view input) {
  const std::string_view user = take_line(input);
  // E2B's reader hands a row on as a file of one line.
  if (const e2b::AccountFile file(input); file.has(std::string(user))) {
    const e2b::AccountFile::Row row = file.find(std::string(user));
    REQUIRE(std::ranges::count(row.line(), '\n') == 1 &&
            e2b::AccountFile(row.line()).find(row.id).home == row.home);
  }
  const auto account =
      unless_refused({Code::unknown_user}, [&] { return resolve_account(user, input, input); });
  if (!account) return false;
  // Any higher id would be one of the host's.
  REQUIRE(account->uid < kSandboxIds && std::ranges::max(account->groups) < kSandboxIds);
  REQUIRE(account->groups.front() == account->gid && account->groups.size() <= 1024);
  const Account by_number =
      resolve_account(std::to_string(account->uid) + ":" + std::to_string(account->gid), input, input);
  REQUIRE(by_number.uid == account->uid && by_number.groups == std::vector{account->gid});
  return true;
}

std::vector<std::string> seeds() {
  return {"app\napp:x:1073741823:5::/home/app:/bin/sh\r\nstaff:x:50:a,app\n", "7:staff\nstaff:x:50:\n"};
}

}  // namespace dsec::fuzz
