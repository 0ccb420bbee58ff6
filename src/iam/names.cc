#include "iam/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::iam {
namespace {

constexpr size_t kMostNameBytes = 63;
constexpr const char* kFormOfName = "a letter or digit and up to 62 more, or '_', '.' and '-'";

bool is_name(std::string_view name) {
  constexpr std::string_view kAllowed = "_.-abcdefghijklmnopqrstuvwxyz0123456789";
  return !name.empty() && name.size() <= kMostNameBytes && kAllowed.find(name[0]) >= kAllowed.find('a') &&
         name.find_first_not_of(kAllowed) == std::string_view::npos;
}

}  // namespace

std::string parse_path(std::string_view text) {
  if (text == "/") return {};
  std::string path = boost::to_lower_copy(std::string(text.substr(text.starts_with('/') ? 1 : 0)));
  if (path.ends_with('/')) path.pop_back();
  if (path.size() > kMostPathBytes || split(path, '/').size() > kMostDepth) {
    throw Error(Code::limit_exceeded, fmt::format("projects nest at most {} deep, in a path of {} bytes: {}",
                                                  kMostDepth, kMostPathBytes, quote(text)));
  }
  if (std::ranges::all_of(split(path, '/'), is_name)) return path;
  throw Error(Code::invalid_argument,
              fmt::format("{} is no project's path: that is '/', or like lab/team, where each name is {}",
                          quote(text), kFormOfName));
}

std::string parse_principal(std::string_view text, const std::string& project) {
  const size_t at = text.find('@');
  const std::string name = boost::to_lower_copy(std::string(text.substr(0, at)));
  if (!is_name(name))
    throw Error(Code::invalid_argument,
                fmt::format("a principal's name is {}, not {}", kFormOfName, quote(text)));
  if (name == kAdministrator)
    throw Error(Code::invalid_argument, "the name 'admin' is the administrator's alone");
  return name + "@" + shown(at == std::string_view::npos ? project : parse_path(text.substr(at + 1)));
}

bool is_within(std::string_view path, std::string_view ancestor) {
  return ancestor.empty() || path == ancestor || (path.starts_with(ancestor) && path[ancestor.size()] == '/');
}

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(path.substr(0, slash == std::string_view::npos ? 0 : slash));
}

std::vector<std::string> lineage_of(const std::string& path) {
  std::vector<std::string> paths{path};
  while (!paths.back().empty()) paths.push_back(parent_of(paths.back()));
  return paths;
}

std::string home_of(std::string_view principal) {
  const std::string_view path = principal.substr(principal.find('@') + 1);
  return std::string(path == "/" ? "" : path);
}

}  // namespace dsec::iam
