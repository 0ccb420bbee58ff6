#include "base/text.h"
#include "base/units.h"
#include "e2b/entries.h"
#include "e2b/routes.h"

namespace dsec::e2b {
namespace {

constexpr size_t kMostListed = 100'000;
constexpr size_t kMostListedPathBytes = 32 * kMiB;

// Its only field.
Task<std::string> read_path(Visit& visit, Users& users) {
  Fields fields = co_await visit.read_fields();
  std::string path;
  fields.take("path", path);
  fields.require_no_others();
  co_await users.load();
  co_return co_await users.resolve(path);
}

Task<> answer_entry(Visit& visit, Users& users, const std::string& path) {
  Entries entries(visit, users);
  json::object entry = co_await entries.stat(path);
  json::value answer;
  answer.emplace_object()["entry"] = std::move(entry);
  co_await visit.answer(200, answer);
}

// Each directory is followed by its contents. It enters no link, and passes over what it may not enter.
class Walk {
 public:
  Walk(Visit& visit, Users& users) : visit_(visit), users_(users), entries_(visit, users) {}

  Task<json::array> run(const std::string& top, int64_t depth) {
    json::array listed;
    co_await push_contents(top, depth);
    while (!left_.empty()) {
      const Pending next = std::move(left_.back());
      left_.pop_back();
      json::object entry = co_await entries_.describe(next.path, next.native);
      listed.push_back(std::move(entry));
      if (next.depth == 1 || next.native.at("type") != "directory") continue;
      try {
        co_await push_contents(next.path, next.depth - 1);
      } catch (const Error& error) {
        if (error.code() != Code::file_error) throw;
      }
    }
    co_return listed;
  }

 private:
  struct Pending {
    std::string path;
    json::object native;
    int64_t depth;
  };

  Task<> push_contents(const std::string& directory, int64_t depth) {
    const Ask ask = users_.ask_about("GET", {"dir"}, directory);
    json::object listing = co_await foreign::call_patiently(visit_.api, ask);
    json::array& contents = listing.at("entries").as_array();
    const std::string prefix = directory.ends_with('/') ? directory : directory + '/';
    for (auto each = contents.rbegin(); each != contents.rend(); ++each) {
      std::string path = prefix + text_at(*each, "name");
      path_bytes_ += path.size();
      if (++count_ > kMostListed || path_bytes_ > kMostListedPathBytes)
        throw Error(Code::limit_exceeded, "a listing holds at most 100000 entries, with 32 MiB of paths");
      left_.push_back({std::move(path), std::move(each->as_object()), depth});
    }
  }

  Visit& visit_;
  Users& users_;
  Entries entries_;
  std::vector<Pending> left_;
  size_t count_ = 0;
  size_t path_bytes_ = 0;
};

}  // namespace

Task<> stat_path(Visit& visit, const Sandbox& sandbox) {
  Users users(visit, sandbox);
  const std::string path = co_await read_path(visit, users);
  try {
    co_await answer_entry(visit, users, path);
  } catch (const Error& error) {
    if (error.os_error() != ENOTDIR) throw;
    throw Error(Code::not_found, error.what());  // So that `exists` says no.
  }
}

Task<> list_directory(Visit& visit, const Sandbox& sandbox) {
  Fields fields = co_await visit.read_fields();
  std::string path;
  int64_t depth = 1;
  fields.take("path", path);
  fields.take("depth", depth);
  fields.require_no_others();
  if (depth < 0) throw Error(Code::invalid_argument, "depth must not be negative");
  depth = std::max<int64_t>(depth, 1);
  Users users(visit, sandbox);
  co_await users.load();
  path = co_await users.resolve(path);
  Walk walk(visit, users);
  json::array listed = co_await walk.run(path, depth);
  json::value answer;
  answer.emplace_object()["entries"] = std::move(listed);
  co_await visit.answer(200, answer);
}

Task<> make_directory(Visit& visit, const Sandbox& sandbox) {
  Users users(visit, sandbox);
  const std::string path = co_await read_path(visit, users);
  const Ask ask = users.ask_to_make("dir", path);
  const json::object result = co_await visit.api.call(ask);
  if (result.at("changed") == false) throw Error(Code::already_exists, quote(path) + " exists already");
  co_await answer_entry(visit, users, path);
}

Task<> move_path(Visit& visit, const Sandbox& sandbox) {
  Fields fields = co_await visit.read_fields();
  std::string source;
  std::string destination;
  fields.require("source", source);
  fields.require("destination", destination);
  fields.require_no_others();
  Users users(visit, sandbox);
  co_await users.load();
  source = co_await users.resolve(source);
  destination = co_await users.resolve(destination);

  const std::string shown = tidy(destination);
  const Ask look = users.ask_about("GET", {"stat"}, source);  // Or a failure would leave the new parents.
  const Ask parents = users.ask_to_make("dir", shown.substr(0, shown.rfind('/') + 1));
  Ask move = users.ask_about("POST", {"rename"}, source);
  move.query.emplace_back("to", destination);
  co_await visit.api.call(look);
  co_await visit.api.call(parents);
  co_await visit.api.call(move);
  co_await answer_entry(visit, users, destination);
}

Task<> remove_path(Visit& visit, const Sandbox& sandbox) {
  Fields fields = co_await visit.read_fields();
  std::string path;
  fields.take("path", path);
  fields.require_no_others();
  if (path.empty()) throw Error(Code::invalid_argument, "the path to remove is empty");
  Users users(visit, sandbox);
  co_await users.load();
  path = co_await users.resolve(path);
  Ask ask = users.ask_about("DELETE", {"file"}, path);
  ask.query.emplace_back("recursive", "true");
  co_await visit.api.call(ask);
  co_await visit.answer_nothing();
}

}  // namespace dsec::e2b
