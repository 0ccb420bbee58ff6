#include "cli/copy_plan.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace dsec::cli {
namespace {

using Kind = Found::Kind;
using Path = std::filesystem::path;

constexpr int kMostLinks = 40;  // As in the kernel.

Path without_last_slash(const Path& path) { return path.has_filename() ? path : path.parent_path(); }

// Follows links, also one that dangles, and leaves `path` where they end.
Kind follow(Path& path, const Lookup& lookup) {
  for (int links = 0; links <= kMostLinks; ++links) {
    path = without_last_slash(path);
    const Found found = lookup(path);
    if (found.kind != Kind::link) return found.kind;
    path = path.parent_path() / found.link_target;
  }
  throw file_error("copy to " + quote(path.native()), ELOOP);
}

}  // namespace

CopySide parse_location(std::string_view word) {
  const size_t colon = word.find(':');
  const bool local =
      colon == std::string_view::npos || colon == 0 || word.starts_with('.') || word.find('/') < colon;
  CopySide location = local
                          ? CopySide{"", std::string(word)}
                          : CopySide{std::string(word.substr(0, colon)), std::string(word.substr(colon + 1))};
  if (location.path.empty()) throw Error(Code::invalid_argument, quote(word) + " has no path");
  return location;
}

Placement place_copy(const std::string& source, bool source_is_directory, const std::string& destination,
                     const Lookup& lookup) {
  Path path = destination;
  const Kind kind = follow(path, lookup);
  if (kind == Kind::directory) {
    const std::string name = without_last_slash(source).filename();
    return {path, name == "." || name == ".." ? "" : name};
  }

  const std::string what = "copy to " + quote(destination);
  if (kind == Kind::other) throw Error(Code::file_error, what + ": it is neither a file nor a directory");
  if (kind == Kind::file && (source_is_directory || destination.ends_with('/')))
    throw file_error(what, ENOTDIR);
  if (!source_is_directory && destination.ends_with('/')) throw file_error(what, ENOENT);

  Path parent = path.has_parent_path() ? path.parent_path() : ".";
  if (follow(parent, lookup) != Kind::directory) throw file_error(what, ENOENT);
  return {parent, path.filename()};
}

}  // namespace dsec::cli
