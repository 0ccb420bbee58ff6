#pragma once

#include "e2b/users.h"

namespace dsec::e2b {

// For showing: with no "." or "..", and no slash at the end.
std::string tidy(const std::string& path);
std::string name_in(const std::string& path);

// Describes files as envd does: a link has the type of what it leads to.
class Entries {
 public:
  Entries(Visit& visit, Users& users) : visit_(visit), users_(users) {}

  Task<json::object> stat(const std::string& path);
  Task<json::object> describe(const std::string& path, const json::object& native);

 private:
  Task<> follow(std::string path, json::object link, json::object& entry);

  Visit& visit_;
  Users& users_;
  size_t steps_left_ = 4096;  // Along links, each of which is a call.
};

}  // namespace dsec::e2b
