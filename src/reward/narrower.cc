#include "reward/narrower.h"

#include <fmt/format.h>

namespace dsec::reward {

bool Narrower::bears_on_kept(const std::string& path) const {
  return selection_.kept().may_cover_within(path) || selection_.is_named(path);
}

void Narrower::count_file() {
  if (++files_ <= spec_.max_files) return;
  throw Error(Code::limit_exceeded, fmt::format("more than {} entries", spec_.max_files))
      .blamed_on(Fault::sandbox);
}

bool Narrower::wants(const tree::Entry& entry) {
  count_file();
  if (!bears_on_kept(entry.path)) return false;
  if (selection_.kept().covers(entry.path) || entry.kind == tree::Kind::symlink) return Relay::wants(entry);
  Relay::begin({.path = entry.path, .role = tree::Role::whiteout});  // It may stand where a directory was.
  return false;
}

size_t Narrower::most_names_in(const std::string& directory) {
  return selection_.kept().may_cover_within(directory) ? spec_.max_files : 0;
}

void Narrower::begin(const tree::Entry& entry) {
  if (entry.path.empty()) return;
  if (entry.kind == tree::Kind::directory || entry.role == tree::Role::whiteout) count_file();
  bytes_ += entry.size;
  if (bytes_ > static_cast<uint64_t>(spec_.max_size)) {
    throw Error(Code::limit_exceeded, fmt::format("more than {} bytes", spec_.max_size))
        .blamed_on(Fault::sandbox);
  }
  if (bears_on_kept(entry.path)) Relay::begin(entry);
}

}  // namespace dsec::reward
