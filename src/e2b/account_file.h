#pragma once

#include <map>
#include <string>
#include <string_view>

namespace dsec::e2b {

// A sandbox's /etc/passwd or /etc/group. Commands choose its size and how many owners a listing has, so it is
// read once, into an index.
class AccountFile {
 public:
  struct Row {
    std::string name;
    std::string id;
    std::string group_id;  // These two are only a user's.
    std::string home;

    std::string line() const;  // With no password, which some images have there.
  };

  AccountFile() = default;
  explicit AccountFile(std::string_view text);

  bool has(const std::string& name_or_id) const { return rows_.contains(name_or_id); }
  Row find(const std::string& name_or_id) const { return has(name_or_id) ? rows_.at(name_or_id) : Row(); }

 private:
  std::map<std::string, Row> rows_;
};

}  // namespace dsec::e2b
