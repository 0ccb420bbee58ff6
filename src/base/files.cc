#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

// False when `name` is a directory that still holds something.
bool remove_leaf(int dir, const std::string& name) {
  if (::unlinkat(dir, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno == EISDIR && ::unlinkat(dir, name.c_str(), AT_REMOVEDIR) == 0) return true;
  if (errno == ENOTEMPTY || errno == EEXIST) return false;
  throw system_error("remove " + name);
}

}  // namespace

std::string read_file_at(int dir, const std::string& path) {
  const Fd file = open_at(dir, path, O_RDONLY);
  std::string text;
  std::array<char, 4096> buffer;
  while (const size_t count = read_some(file.get(), buffer)) text.append(buffer.data(), count);
  return text;
}

uint64_t read_number_at(int dir, const std::string& path, std::string_view key) {
  std::string text = read_file_at(dir, path);
  std::ranges::replace(text, '\t', ' ');
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split(line, ' ');
    const auto number = parse_number<uint64_t>(words.back());
    if (number && (key.empty() || words.front() == key)) return *number;
  }
  throw Error(Code::internal, path + " lacks the number " + quote(key));
}

void write_control_at(int dir, const std::string& path, std::string_view value) {
  const Fd file = open_at(dir, path, O_WRONLY);
  if (::write(file.get(), value.data(), value.size()) < 0) {
    throw system_error("write " + std::string(value) + " to " + path);
  }
}

Fd ensure_directory_at(int dir, const std::string& path, mode_t mode) {
  if (::mkdirat(dir, path.c_str(), mode) < 0 && errno != EEXIST) throw system_error("make directory " + path);
  return open_at(dir, path, O_RDONLY | O_DIRECTORY);
}

std::string stamp_of(int dir, const std::string& path) {
  struct stat status{};
  check(::fstatat(dir, path.c_str(), &status, AT_EMPTY_PATH), "look at " + path);
  return std::to_string(status.st_size) + " " + std::to_string(status.st_mtim.tv_sec) + "." +
         std::to_string(status.st_mtim.tv_nsec);
}

bool exists_at(int dir, const std::string& path) { return ::faccessat(dir, path.c_str(), F_OK, 0) == 0; }

std::vector<std::string> names_in(int dir, size_t most) {
  Fd own = open_at(dir, ".", kDirectoryFlags);
  const auto close = [](DIR* stream) { ::closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(::fdopendir(own.get()), close);
  if (!stream) throw system_error("list a directory");
  own.release();

  std::vector<std::string> names;
  for (errno = 0; const dirent* entry = ::readdir(stream.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
    if (names.size() > most)
      throw Error(Code::limit_exceeded, "more than " + std::to_string(most) + " entries");
  }
  if (errno != 0) throw system_error("list a directory");
  std::ranges::sort(names);
  return names;
}

void remove_tree_at(int dir, const std::string& name) {
  if (remove_leaf(dir, name)) return;
  // One descriptor and no recursion, because a sandbox can nest directories without end.
  Fd current = open_at(dir, name, kDirectoryFlags);
  std::vector<std::vector<std::string>> left{names_in(current.get())};
  while (left.size() > 1 || !left.back().empty()) {
    if (left.back().empty()) {
      left.pop_back();
      current = open_at(current.get(), "..", kDirectoryFlags);
    } else if (remove_leaf(current.get(), left.back().back())) {
      left.back().pop_back();
    } else {
      current = open_at(current.get(), left.back().back(), kDirectoryFlags);
      left.push_back(names_in(current.get()));
    }
  }
  if (!remove_leaf(dir, name)) throw system_error("remove " + name);
}

// Looked up once: the link loses its mount point when the namespace that the program began in ends.
// Some room counts as none, since a program that has run out may have removed what it was writing.
bool is_nearly_full(const std::string& directory) {
  struct statvfs disk{};
  if (::statvfs(directory.c_str(), &disk) < 0) return false;
  const uint64_t least = std::min<uint64_t>(disk.f_blocks * disk.f_frsize / 100, 64 * kMiB);
  return disk.f_bavail * disk.f_frsize < least || (disk.f_files > 0 && disk.f_favail == 0);
}

std::string sibling_program(std::string_view name) {
  static const std::string directory = [] {
    std::array<char, PATH_MAX> buffer;
    const std::string_view self(
        buffer.data(),
        check(::readlink("/proc/self/exe", buffer.data(), buffer.size()), "find this program"));
    return std::string(self.substr(0, self.rfind('/') + 1));
  }();
  return directory + std::string(name);
}

}  // namespace dsec
