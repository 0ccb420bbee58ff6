#include "node/precedents.h"

#include <algorithm>

#include "node/original_view.h"

namespace dsec::node {
namespace {

constexpr size_t kMostKept = 1024;

// A path's key is as_directory() of it, which begins with a slash.
std::string key_of_user(const std::string& user) { return "user " + user; }

}  // namespace

void Precedents::add(const std::string& key) {
  if (hashes_.size() < kMostKept && !has(key)) hashes_.push_back(std::hash<std::string>()(key));
}

bool Precedents::has(const std::string& key) const {
  return std::ranges::count(hashes_, std::hash<std::string>()(key)) > 0;
}

void Precedents::note_success(const Attempt& attempt) {
  using wire::Type;
  add(key_of_user(attempt.user));
  if (attempt.type != Type::run && attempt.type != Type::write_file && attempt.type != Type::write_tree)
    return;
  const std::string path = as_directory(attempt.path);
  for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) add(path.substr(0, end + 1));
}

bool Precedents::explain(const Attempt& attempt, const Error& error) const {
  if (error.code() == Code::unknown_user) return has(key_of_user(attempt.user));
  if (error.code() == Code::command_not_found) {
    return std::ranges::any_of(attempt.programs,
                               [&](const std::string& path) { return has(as_directory(path)); });
  }
  const bool is_missing = error.os_error() == ENOENT || error.os_error() == ELOOP;
  return is_missing && error.code() != Code::command_not_executable && has(as_directory(attempt.path));
}

}  // namespace dsec::node
