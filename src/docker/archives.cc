#include <boost/json/serialize.hpp>
#include <filesystem>

#include "codec/base64.h"
#include "docker/container.h"
#include "docker/routes.h"
#include "tar/tar.h"

namespace dsec::docker {
namespace {

constexpr const char* kTarType = "application/x-tar";
constexpr int kMostLinks = 40;

// The bits of Go's fs.FileMode.
uint32_t mode_for_go(const json::object& entry) {
  constexpr auto kTypes =
      std::to_array<std::pair<std::string_view, uint32_t>>({{"directory", 1U << 31},
                                                            {"symlink", 1U << 27},
                                                            {"block_device", 1U << 26},
                                                            {"char_device", 1U << 26 | 1U << 21},
                                                            {"fifo", 1U << 25},
                                                            {"socket", 1U << 24}});
  const auto mode = entry.at("mode").to_number<uint32_t>();
  uint32_t bits = (mode & 0777) | (mode & 06000) << 12 | (mode & 01000) << 11;
  for (const auto& [type, bit] : kTypes) bits |= text_at(entry, "type") == type ? bit : 0;
  return bits;
}

// A path in a container, which Docker takes from the root and works on as root.
class Place {
 public:
  Place(Visit& visit, const Container& container)
      : visit_(visit),
        sandbox_(container.sandbox()),
        path_(std::filesystem::path("/") / visit.query("path")) {
    if (visit.query("path").empty()) throw Objection(400, "path is missing");
    container.require_unpaused();
  }

  const std::string& path() const { return path_; }

  // "." asks for a directory's contents alone.
  std::string name() const {
    const std::filesystem::path trimmed = path_.substr(0, path_.find_last_not_of('/') + 1);
    if (trimmed.filename() == ".") return ".";
    const std::filesystem::path normal = (trimmed / "").lexically_normal().parent_path();
    return normal.has_filename() ? normal.filename().string() : "/";
  }

  Ask ask(const char* method, const char* route, const std::string& path) const {
    Ask ask = ask_sandbox(method, sandbox_, {route});
    ask.query.emplace_back("path", path);
    ask.query.emplace_back("user", "0:0");
    return ask;
  }

  Task<json::object> stat(const std::string& path) const {
    const Ask question = ask("GET", "stat", path);
    try {
      co_return co_await foreign::call_patiently(visit_.api, question);
    } catch (const Error& error) {
      if (error.code() != Code::file_error || error.os_error() != ENOENT) throw;
    }
    throw Objection(404,
                    "Could not find the file " + visit_.query("path") + " in container " + visit_.subject);
  }

  // The CLI copies from or into this, in the link's place.
  Task<std::string> end_of_link(json::object entry) const {
    std::filesystem::path path = path_;
    for (int count = 0; entry.at("type") == "symlink" && count < kMostLinks; ++count) {
      path = (path.parent_path() / text_at(entry, "link_target")).lexically_normal();
      try {
        entry = co_await stat(path.native());
      } catch (const Objection&) {
        break;
      }
    }
    co_return path.string();
  }

  Task<json::object> put_into_head() const {
    json::object entry = co_await stat(path_);
    json::object described;
    described["name"] = name();
    described["size"] = entry.at("size");
    described["mode"] = mode_for_go(entry);
    described["mtime"] = foreign::as_rfc_3339(entry.at("mtime").to_number<double>());
    std::string target;
    if (entry.at("type") == "symlink") target = co_await end_of_link(entry);
    described["linkTarget"] = target;
    http::Headers headers;
    headers.emplace_back("X-Docker-Container-Path-Stat", codec::to_base64(json::serialize(described)));
    visit_.exchange.set_head(200, std::move(headers));
    co_return entry;
  }

 private:
  Visit& visit_;
  std::string sandbox_;
  std::string path_;
};

struct TarRelay : foreign::Listener {
  explicit TarRelay(http::Exchange& client) : exchange(client) {}
  Task<> data(std::string_view bytes, bool /*is_error_output*/) override {
    return exchange.send_piece(kTarType, {}, bytes, false);
  }

  http::Exchange& exchange;
};

// dsec's own download would follow it.
std::string tar_of_link(const std::string& name, const json::object& entry) {
  std::string bytes;
  const auto writer = tar::make_writer([&](std::string_view more) { bytes.append(more); });
  writer->begin({.path = name,
                 .kind = tree::Kind::symlink,
                 .mode = 0777,
                 .uid = entry.at("uid").to_number<uint32_t>(),
                 .gid = entry.at("gid").to_number<uint32_t>(),
                 .mtime_seconds = static_cast<int64_t>(entry.at("mtime").to_number<double>()),
                 .target = text_at(entry, "link_target")});
  writer->finish();
  return bytes;
}

}  // namespace

Task<> stat_archive(Visit& visit) {
  const Container container = co_await find_container(visit, visit.subject);
  const Place place(visit, container);
  co_await place.put_into_head();
  co_await visit.exchange.respond(200, kTarType, {});
}

Task<> read_archive(Visit& visit) {
  const Container container = co_await find_container(visit, visit.subject);
  const Place place(visit, container);
  const json::object entry = co_await place.put_into_head();
  const std::string name = place.name();
  if (entry.at("type") == "symlink") {
    const std::string bytes = tar_of_link(name, entry);
    co_return co_await visit.exchange.respond(200, kTarType, bytes);
  }
  Ask ask = place.ask("GET", "tree", place.path());
  if (name != "." && name != "/") ask.query.emplace_back("top", name);
  TarRelay relay(visit.exchange);
  co_await visit.api.stream(ask, relay);
  co_await visit.exchange.send_piece(kTarType, {}, {}, true);
}

Task<> write_archive(Visit& visit) {
  const Container container = co_await find_container(visit, visit.subject);
  const Place place(visit, container);
  const std::string directory = place.path() + "/.";
  co_await place.stat(directory);  // dsec's own upload would make it.
  Ask ask = place.ask("PUT", "tree", place.path());
  if (visit.flag("copyUIDGID")) {
    ask.query.pop_back();  // So the container's own user writes them.
  } else {
    ask.query.emplace_back("owners", "true");
  }
  ask.input = &visit.exchange;
  co_await visit.api.call(ask);
  co_await visit.exchange.respond(200, "text/plain", {});
}

}  // namespace dsec::docker
