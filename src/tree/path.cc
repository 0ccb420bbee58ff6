#include "tree/path.h"

#include "base/error.h"
#include "base/text.h"

namespace dsec::tree {

std::string normal_path(std::string_view name) {
  const auto refusal = [&](const char* reason) {
    return Error(Code::invalid_archive, "member " + quote(name) + " " + reason);
  };
  if (name.find('\0') != std::string_view::npos) throw refusal("has a NUL in its name");
  if (name.size() > kLongestSpelling) throw refusal("has a name of over 4,095 bytes");
  std::string path;
  for (const std::string_view part : split(name, '/')) {
    if (part.empty() || part == ".") continue;
    if (part == "..") throw refusal("has '..' in its name");
    if (part.size() > kLongestName + (part.starts_with(".wh.") ? 4 : 0))
      throw refusal("has a part of over 255 bytes in its name");
    if (!path.empty()) path += '/';
    path += part;
  }
  if (path.size() > kLongestPath) throw refusal("has a name of over 4,095 bytes");
  return path;
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view last_part_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string join(std::string_view parent, std::string_view below) {
  std::string path(parent);
  if (!parent.empty() && !below.empty()) path += '/';
  return path.append(below);
}

bool is_within(std::string_view path, std::string_view directory) {
  return directory.empty() ||
         (path.starts_with(directory) && (path.size() == directory.size() || path[directory.size()] == '/'));
}

}  // namespace dsec::tree
