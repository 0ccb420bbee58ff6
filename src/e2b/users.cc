#include "e2b/users.h"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "codec/base64.h"
#include "codec/json.h"

namespace dsec::e2b {
namespace {

constexpr const char* kUsersNote = "e2b-users";

class Gatherer : public foreign::Listener {
 public:
  explicit Gatherer(std::string& text) : text_(text) {}

  Task<> data(std::string_view bytes, bool /*is_error_output*/) override {
    text_.append(bytes);
    co_return;
  }

 private:
  std::string& text_;
};

std::string without_group(const std::string& user) { return user.substr(0, user.find(':')); }

std::string user_named_by(const Visit& visit) {
  constexpr std::string_view kScheme = "Basic ";
  const std::string header = visit.header("Authorization");
  if (!boost::istarts_with(header, kScheme)) return visit.query("username");
  const std::string pair = codec::decode_base64("the user in Authorization", header.substr(kScheme.size()));
  return pair.substr(0, pair.rfind(':'));
}

}  // namespace

Task<> Users::load() {
  named_ = user_named_by(visit_);
  boost::json::error_code ignored;
  const json::value stored = json::parse(sandbox_.note(kUsersNote), ignored);
  if (!stored.is_object() || text_at(stored, "default").empty()) co_return co_await choose_default();
  default_ = text_at(stored, "default");
  passwd_.rows = AccountFile(text_at(stored, "passwd"));
  group_.rows = AccountFile(text_at(stored, "group"));
}

// The image's USER; or else `user`, as at E2B, if there is one.
Task<> Users::choose_default() {
  co_await read(passwd_);
  co_await read(group_);
  default_ = sandbox_.text("init_user");
  if (default_ == "root" && sandbox_.is_e2bs() && passwd_.rows.has("user")) default_ = "user";
  if (is_denied_) co_return;
  const AccountFile::Row user = passwd_.rows.find(without_group(default_));
  json::object note;
  note["default"] = default_;
  note["passwd"] = codec::as_text(passwd_.rows.find("0").line() + user.line());
  note["group"] = codec::as_text(group_.rows.find("0").line() + group_.rows.find(user.group_id).line());
  try {
    co_await keep_note(visit_, kUsersNote, json::serialize(note));
  } catch (const Error& error) {
    if (error.code() != Code::permission_denied && error.code() != Code::limit_exceeded) throw;
  }
}

Task<> Users::read(Table& table) {
  if (std::exchange(table.is_whole, true)) co_return;
  Ask ask = visit_.ask("GET", {"file"});
  ask.query = {{"path", table.path}, {"user", "root"}, {"max_size", "1048576"}};
  std::string text;
  Gatherer gatherer(text);
  try {
    co_await visit_.api.stream(ask, gatherer);
    table.rows = AccountFile(text);
  } catch (const Error& error) {
    is_denied_ = error.code() == Code::permission_denied;
    if (!is_denied_ && error.code() != Code::file_error && error.code() != Code::limit_exceeded) throw;
  }
}

Task<AccountFile::Row> Users::look_up(Table& table, std::string name_or_id) {
  if (!table.rows.has(name_or_id)) co_await read(table);
  co_return table.rows.find(name_or_id);
}

Task<std::string> Users::home() {
  AccountFile::Row user = co_await look_up(passwd_, without_group(acting()));
  if (!user.home.starts_with('/')) user.home = "/";
  co_return user.home;
}

Task<std::string> Users::resolve(std::string path) {
  if (path.starts_with('/')) co_return path;
  if (path == "~" || path.starts_with("~/")) path.erase(0, 2);
  std::string whole = co_await home();
  if (!path.empty() && !whole.ends_with('/')) whole += '/';
  co_return whole + path;
}

Ask Users::ask_about(const char* method, std::initializer_list<std::string> route,
                     const std::string& path) const {
  Ask ask = visit_.ask(method, route);
  ask.query = {{"path", path}, {"user", named_.empty() ? "root" : named_}};
  return ask;
}

Ask Users::ask_to_make(const char* route, const std::string& path) const {
  Ask ask = ask_about("PUT", {route}, path);
  if (named_.empty() && default_ != "root") ask.query.back() = {"owner", default_};
  return ask;
}

Task<std::string> Users::name_of_user(uint64_t uid) {
  const std::string number = std::to_string(uid);
  const AccountFile::Row row = co_await look_up(passwd_, number);
  co_return row.name.empty() ? number : row.name;
}

Task<std::string> Users::name_of_group(uint64_t gid) {
  const std::string number = std::to_string(gid);
  const AccountFile::Row row = co_await look_up(group_, number);
  co_return row.name.empty() ? number : row.name;
}

}  // namespace dsec::e2b
