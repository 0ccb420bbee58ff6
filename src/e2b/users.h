#pragma once

#include "e2b/account_file.h"
#include "e2b/sandbox.h"

namespace dsec::e2b {

// Who a request acts as, and what names and relative paths mean in its sandbox.
//
// The lines of root and of the default user are kept in a note from the first request on. So the default
// stays the same, and most requests read no file.
class Users {
 public:
  Users(Visit& visit, const Sandbox& sandbox) : visit_(visit), sandbox_(sandbox) {}

  Task<> load();  // Before all else.

  const std::string& acting() const { return named_.empty() ? default_ : named_; }

  Task<std::string> home();
  Task<std::string> resolve(std::string path);  // From that home, unless it is absolute. "~" is it too.

  // E2B's file calls have root's rights. Here a call that names a user has only that user's, so that a link
  // of that user's making can't lead it to what is hidden from them.
  Ask ask_about(const char* method, std::initializer_list<std::string> route, const std::string& path) const;
  Ask ask_to_make(const char* route, const std::string& path) const;

  Task<std::string> name_of_user(uint64_t uid);  // The number, if it has none.
  Task<std::string> name_of_group(uint64_t gid);

 private:
  struct Table {
    const char* path;
    AccountFile rows;
    bool is_whole = false;
  };

  Task<> read(Table& table);
  Task<AccountFile::Row> look_up(Table& table, std::string name_or_id);
  Task<> choose_default();

  Visit& visit_;
  const Sandbox& sandbox_;
  std::string named_;
  std::string default_;
  Table passwd_{"/etc/passwd"};
  Table group_{"/etc/group"};
  bool is_denied_ = false;  // The caller may not read files.
};

}  // namespace dsec::e2b
