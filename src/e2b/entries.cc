#include "e2b/entries.h"

#include <filesystem>

#include "codec/json.h"

namespace dsec::e2b {
namespace {

constexpr int kMostLinksInChain = 40;

const char* type_of(const json::object& native) {
  const json::value& type = native.at("type");
  return type == "directory" ? "FILE_TYPE_DIRECTORY"
         : type == "symlink" ? "FILE_TYPE_SYMLINK"
                             : "FILE_TYPE_FILE";
}

std::string permissions_of(const json::object& native) {
  const json::value& type = native.at("type");
  const auto mode = native.at("mode").to_number<uint32_t>();
  std::string text = "-rwxrwxrwx";
  for (size_t bit = 0; bit < 9; ++bit) {
    if ((mode & (1U << bit)) == 0) text[9 - bit] = '-';
  }
  text[0] = type == "directory" ? 'd' : type == "symlink" ? 'L' : '-';
  return text;
}

}  // namespace

std::string tidy(const std::string& path) {
  std::string normal = std::filesystem::path(path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

std::string name_in(const std::string& path) { return path == "/" ? path : path.substr(path.rfind('/') + 1); }

Task<json::object> Entries::stat(const std::string& path) {
  const Ask ask = users_.ask_about("GET", {"stat"}, path);
  const json::object native = co_await foreign::call_patiently(visit_.api, ask);
  co_return co_await describe(path, native);
}

Task<json::object> Entries::describe(const std::string& path, const json::object& native) {
  constexpr double kLastTime = 253402300799;  // That a Timestamp can hold.
  const auto uid = native.at("uid").to_number<uint64_t>();
  const auto gid = native.at("gid").to_number<uint64_t>();
  const std::string owner = co_await users_.name_of_user(uid);
  const std::string group = co_await users_.name_of_group(gid);
  const std::string shown = tidy(path);
  json::object entry;
  entry["name"] = codec::as_text(name_in(shown));
  entry["path"] = codec::as_text(shown);
  entry["type"] = type_of(native);
  entry["size"] = std::to_string(native.at("size").to_number<uint64_t>());
  entry["mode"] = native.at("mode").to_number<uint32_t>() & 0777;
  entry["permissions"] = permissions_of(native);
  entry["owner"] = codec::as_text(owner);
  entry["group"] = codec::as_text(group);
  entry["modifiedTime"] =
      foreign::as_rfc_3339(std::clamp(native.at("mtime").to_number<double>(), 0.0, kLastTime));
  if (native.at("type") == "symlink") co_await follow(path, native, entry);
  co_return entry;
}

// One that leads nowhere stays a link.
Task<> Entries::follow(std::string path, json::object link, json::object& entry) {
  entry["isSymlink"] = true;
  for (int step = 0; step < kMostLinksInChain && link.at("type") == "symlink"; ++step) {
    const std::string target(link.at("link_target").as_string());
    path = target.starts_with('/') ? target : path.substr(0, path.rfind('/') + 1) + target;
    entry["symlinkTarget"] = codec::as_text(tidy(path));
    if (steps_left_ == 0) co_return;
    --steps_left_;
    const Ask ask = users_.ask_about("GET", {"stat"}, path);
    try {
      link = co_await visit_.api.call(ask);
    } catch (const Error& error) {
      if (error.code() != Code::file_error && error.code() != Code::limit_exceeded) throw;
      co_return;
    }
  }
  entry["type"] = type_of(link);
}

}  // namespace dsec::e2b
