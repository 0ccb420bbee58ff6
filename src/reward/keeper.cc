#include "reward/keeper.h"

#include <sys/stat.h>

#include "base/text.h"
#include "tree/path.h"

namespace dsec::reward {
namespace {

using tree::Entry;
using tree::Kind;
using tree::Role;

constexpr size_t kMostSteeringListed = 1000;

}  // namespace

bool Keeper::is_shut_out(const std::string& path) const {
  return (shut_out_ && tree::is_within(path, *shut_out_)) || is_runners_cache(path);
}

// Of the images. Without it, a path of `fetch` would lead somewhere else.
bool Keeper::is_link_to_result(const std::string& path) {
  return selection_.leads_to_result(path) && images_.at(path).is_symlink();
}

// Null if there is none.
const char* Keeper::reason_against(const std::string& path) {
  if (selection_.is_result(path) || is_link_to_result(path)) return "result";
  if (const image::Overlaid test = tests_.at(path); test.node() != nullptr && !test.is_directory())
    return "test";
  return selection_.steers(path) && !is_runners_cache(path) ? "runner" : nullptr;
}

// Reports a change that has a reason against it, and says whether it stands.
bool Keeper::admit(const std::string& path, std::string_view change, const char* reason) {
  if (reason == nullptr) return true;
  const std::string_view why = reason;
  const bool is_dropped = drops_steering_ || why == "test" ||
                          (why == "result" && (change != "deleted" || is_link_to_result(path)));
  if (steering_.size() < kMostSteeringListed || steering_.contains(path)) {
    steering_[path] = {"/" + path, std::string(change), reason, is_dropped};
  } else {
    ++review_.unlisted;
  }
  return !is_dropped;
}

// Whether it is, or holds, something that is not the sandbox's own work.
bool Keeper::is_astray(const std::string& place) {
  const std::string_view top = std::string_view(place).substr(0, place.find('/'));
  return !selection_.kept().covers(place) || top == "proc" || top == "dev" ||
         tests_.at(place).node() != nullptr ||
         (selection_.kept().may_spare_below(place) && images_.at(place).is_directory());
}

// The sandbox's other links are not followed: a chain that ends astray has a link that leads astray itself.
bool Keeper::leads_astray(const Entry& link) {
  std::string place(link.target.starts_with('/') ? "" : tree::parent_of(link.path));
  bool has_descended = false;
  for (const std::string_view name : split(link.target, '/')) {
    if (name == ".." && has_descended) return true;
    if (name.empty() || name == ".") continue;
    has_descended = name != "..";
    place = has_descended ? tree::join(place, name) : std::string(tree::parent_of(place));
  }
  return is_astray(place) || is_astray(images_.resolve(place));
}

// Marks what is kept of a place in the images as deleted. True if that is all of it.
bool Keeper::clear(const std::string& path, const image::Overlaid& place) {
  if (place.node() == nullptr) return true;
  if (!selection_.kept().may_cover_within(path)) return false;
  bool is_all = selection_.kept().covers(path);
  if (place.is_directory()) {
    const std::vector<std::string> names = place.names();
    for (const std::string& name : names) is_all = clear(tree::join(path, name), place.child(name)) && is_all;
    if (!is_all) return false;
    for (const std::string& name : names) deleted_.erase(tree::join(path, name));
  } else if (!is_all || !admit(path, "deleted", reason_against(path))) {
    return false;
  }
  deleted_.insert(path);
  return true;
}

bool Keeper::clear(const std::string& path) {
  return (emptied_ && tree::is_within(path, *emptied_)) || clear(path, images_.at(path));
}

std::string_view Keeper::change_at(const std::string& path) {
  return images_.at(path).node() == nullptr ? "added" : "replaced";
}

// For what is no directory.
bool Keeper::admit_leaf(const Entry& entry, const char* reason) {
  const image::Overlaid original = images_.at(entry.path);
  const bool has_room = !original.is_directory() || clear(entry.path);
  if (!has_room || !selection_.kept().covers(entry.path) || is_shut_out(entry.path)) return false;
  if (!admit(entry.path, change_at(entry.path), reason)) return false;
  deleted_.erase(entry.path);
  return true;
}

bool Keeper::wants(const Entry& entry) {
  return entry.kind == Kind::symlink || admit_leaf(entry, reason_against(entry.path));
}

void Keeper::begin_link(const Entry& link) {
  const image::Overlaid original = images_.at(link.path);
  const bool is_as_it_was = original.is_symlink() && *original.node()->target == link.target;
  if (selection_.is_named(link.path) && !is_as_it_was) {
    throw Error(Code::sandbox_interfered,
                "the sandbox made " + quote("/" + link.path) + " a link, so keep would lead somewhere else");
  }
  const char* reason =
      selection_.leads_to_result(link.path) && !is_as_it_was ? "result" : reason_against(link.path);
  // A second name for a link is in another directory, perhaps, from which the same text leads elsewhere.
  if (reason == nullptr && !is_as_it_was && (link.kind == Kind::hardlink || leads_astray(link)))
    reason = "link";
  const bool has_first_name = link.kind == Kind::symlink || links_.at(link.target);
  links_[link.path] = has_first_name && admit_leaf(link, reason);
  if (links_[link.path]) pass(link);
}

void Keeper::begin_directory(Entry entry) {
  const image::Overlaid original = images_.at(entry.path);
  const bool replaces_leaf = original.node() != nullptr && !original.is_directory();
  const bool is_cleared = (entry.role == Role::opaque || replaces_leaf) && clear(entry.path);
  if (is_shut_out(entry.path)) return;
  if (replaces_leaf && !is_cleared) {
    shut_out_ = entry.path;
  } else if (selection_.kept().covers(entry.path)) {
    entry.role = deleted_.erase(entry.path) > 0 ? Role::opaque : Role::plain;
    if (entry.role == Role::opaque) emptied_ = entry.path;
    pass(entry);
  } else if (original.node() == nullptr) {
    new_parents_[entry.path] = {.path = entry.path,
                                .kind = Kind::directory,
                                .mode = 0755,
                                .uid = entry.uid,
                                .gid = entry.gid,
                                .role = Role::plain};
  }
}

void Keeper::begin(const Entry& entry) {
  if (entry.role == Role::whiteout) {
    clear(entry.path);
  } else if (entry.kind == Kind::directory) {
    begin_directory(entry);
  } else if (entry.kind == Kind::symlink || (entry.kind == Kind::hardlink && links_.contains(entry.target))) {
    begin_link(entry);
  } else {
    begin_leaf(entry);
  }
}

// With these, the code under test would get back the rights that the tests start it without.
void Keeper::begin_leaf(Entry entry) {
  constexpr uint32_t kSetIds = S_ISUID | S_ISGID;
  constexpr const char* kCapabilities = "security.capability";
  const bool is_privileged =
      entry.kind == Kind::file && ((entry.mode & kSetIds) != 0 || entry.xattrs.contains(kCapabilities));
  if (is_privileged && !admit(entry.path, change_at(entry.path), "privilege")) {
    entry.mode &= ~kSetIds;
    entry.xattrs.erase(kCapabilities);
  }
  pass(entry);
}

// Directories that are only on the way stay as the images have them.
void Keeper::pass(const Entry& entry) {
  const std::string parent(tree::parent_of(entry.path));
  if (!parent.empty() && !sent_.contains(parent)) {
    const image::Overlaid original = images_.at(parent);
    pass(original.is_directory() ? image::entry_of(parent, *original.node()) : new_parents_.at(parent));
  }
  if (entry.kind == Kind::directory) {
    sent_.insert(entry.path);
  } else {
    ++review_.files;
  }
  Relay::begin(entry);
}

void Keeper::send_deletions() {
  for (const std::string& path : deleted_) pass({.path = path, .role = Role::whiteout});
  for (auto& [path, change] : steering_) review_.steering.push_back(std::move(change));
}

}  // namespace dsec::reward
