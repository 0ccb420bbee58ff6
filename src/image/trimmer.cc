#include "image/trimmer.h"

#include "tree/path.h"

namespace dsec::image {

using tree::Entry;
using tree::Role;
using Effect = Omission::Effect;

bool is_sandboxes_own(std::string_view path) {
  return tree::is_within(path, "etc/hosts") || tree::is_within(path, "etc/hostname") ||
         tree::is_within(path, "etc/resolv.conf");
}

void Trimmer::note(const Entry& entry, const Omission& omission) {
  if (!last_listed_ || !tree::is_within(entry.path, *last_listed_)) {
    last_listed_ = entry.path;
    if (left_out_.size() < kMostListed) {
      left_out_.push_back({"/" + entry.path, std::string(omission.reason)});
    } else {
      ++unlisted_;
    }
  }
  if (unlisted_ == 0) left_out_.back().bytes += entry.size;
}

void Trimmer::leave_directories(const std::string& path) {
  while (!withheld_.empty() && !tree::is_within(path, withheld_.back().path)) withheld_.pop_back();
}

void Trimmer::pass(const Entry& entry) {
  leave_directories(entry.path);
  for (const Entry& directory : std::exchange(withheld_, {})) Relay::begin(directory);
  Relay::begin(entry);
}

bool Trimmer::wants(const Entry& entry) {
  const std::optional<Omission> omission = judge_(entry.path);
  if (!omission) return true;
  note(entry, *omission);
  if (omission->effect == Effect::erase && lies_below(entry.path))
    pass({.path = entry.path, .role = Role::whiteout});
  return false;
}

void Trimmer::begin(const Entry& entry) {
  const bool is_directory = entry.kind == tree::Kind::directory;
  if (entry.path.empty() || (!is_directory && entry.role != Role::whiteout)) return pass(entry);
  const bool deletes = entry.role != Role::plain && lies_below(entry.path);
  if (!is_directory && !deletes) return;
  const std::optional<Omission> omission = judge_(entry.path);
  const bool stands = !omission || (deletes && omission->effect != Effect::undo);
  Entry trimmed = entry;
  if (is_directory && !(deletes && stands)) trimmed.role = Role::plain;
  if (stands) return pass(trimmed);
  note(entry, *omission);
  leave_directories(entry.path);
  if (is_directory) withheld_.push_back(std::move(trimmed));
}

}  // namespace dsec::image
