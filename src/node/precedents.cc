#include "node/precedents.h"

#include <algorithm>

#include "base/text.h"
#include "digest/sha256.h"
#include "node/original_view.h"

namespace dsec::node {
namespace {

constexpr size_t kMostKept = 1024;

// A path's key is as_directory() of it, which begins with a slash.
std::string key_of_user(const std::string& user) { return "user " + user; }

int64_t hash_of(const std::string& key) {
  return parse_number<int64_t>(sha256_hex(key).substr(0, 15), 16).value();
}

}  // namespace

// Creation has proved these, so an ordinary command has nothing to store.
Precedents::Precedents(const Setting& setting, std::vector<int64_t> stored) : hashes_(std::move(stored)) {
  note_success({.type = wire::Type::run, .user = setting.user, .path = setting.workdir});
}

void Precedents::add(const std::string& key) {
  if (hashes_.size() >= kMostKept) return;
  if (const int64_t hash = hash_of(key); std::ranges::count(hashes_, hash) == 0) hashes_.push_back(hash);
}

bool Precedents::has(const std::string& key) const { return std::ranges::count(hashes_, hash_of(key)) > 0; }

std::vector<int64_t> Precedents::note_success(const Attempt& attempt) {
  using wire::Type;
  const auto known = static_cast<ptrdiff_t>(hashes_.size());
  if (!attempt.user.empty()) add(key_of_user(attempt.user));
  if (attempt.type == Type::run || attempt.type == Type::write_file || attempt.type == Type::write_tree) {
    const std::string path = as_directory(attempt.path);
    for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) add(path.substr(0, end + 1));
  }
  return {hashes_.begin() + known, hashes_.end()};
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
