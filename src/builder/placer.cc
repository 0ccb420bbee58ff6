#include "builder/placer.h"

#include <ctime>
#include <unordered_map>

#include "base/accounts.h"
#include "base/text.h"
#include "base/units.h"
#include "dockerfile/syntax.h"
#include "tree/path.h"

namespace dsec::builder {
namespace {

using tree::Entry;
using tree::Kind;

// One part of a symbolic mode, such as "go-w+r". Null if it is none.
std::optional<uint32_t> apply_clause(std::string_view clause, uint32_t mode, bool is_directory) {
  static const std::map<char, uint32_t> kWho{{'u', 04700}, {'g', 02070}, {'o', 01007}, {'a', 07777}};
  static const std::map<char, uint32_t> kRights{{'r', 0444}, {'w', 0222},  {'x', 0111},
                                                {'X', 0111}, {'s', 06000}, {'t', 01000}};
  uint32_t who = 0;
  for (; !clause.empty() && kWho.contains(clause[0]); clause.remove_prefix(1)) who |= kWho.at(clause[0]);
  if (who == 0) who = 07777;
  do {
    if (clause.find_first_of("+-=") != 0) return std::nullopt;
    const char operation = clause[0];
    uint32_t rights = 0;
    for (clause.remove_prefix(1); !clause.empty() && kRights.contains(clause[0]); clause.remove_prefix(1)) {
      if (clause[0] != 'X' || is_directory || (mode & 0111) != 0) rights |= kRights.at(clause[0]) & who;
    }
    if (operation == '=') mode &= ~who;
    mode = operation == '-' ? mode & ~rights : mode | rights;
  } while (!clause.empty());
  return mode;
}

struct TreeSender {
  image::View& view;
  tree::Sink& sink;
  const tree::Patterns& excluded;
  std::unordered_map<const image::Node*, std::string> first_names;

  void send(const image::Overlaid& place, const std::string& path) {
    const Entry entry = image::entry_of(path, *place.node());
    const bool is_wanted = !path.empty() && !excluded.covers(path);
    if (place.is_directory()) {
      if (is_wanted) sink.begin(entry);
      if (!is_wanted && !path.empty() && !excluded.may_spare_below(path)) return;
      for (const std::string& name : place.names()) send(place.child(name), tree::join(path, name));
    } else if (is_wanted) {
      const auto [first, is_new] = first_names.try_emplace(place.node(), path);
      sink.begin(is_new ? entry : tree::as_hard_link(entry, first->second));
      if (is_new) view.read(place, [&](std::string_view data) { sink.write(data); });
    }
  }
};

}  // namespace

Owner find_owner(image::View& image, const std::string& user) try {
  const std::string both = parse_number<uint32_t>(user) ? user + ":" + user : user;
  const Account account = resolve_account(both, image.read_start("etc/passwd", 4 * kMiB),
                                          image.read_start("etc/group", 4 * kMiB));
  return {account.uid, account.gid};
} catch (const Error& error) {
  if (error.code() != Code::unknown_user) throw;
  throw Error(Code::build_failed, "the image has no user or group for " + quote(user));
}

ModeChange parse_mode_change(const std::string& text) {
  if (const auto octal = parse_number<uint32_t>(text, 8); octal && *octal <= 07777)
    return [octal](uint32_t /*mode*/, bool /*is_directory*/) { return *octal; };
  ModeChange change = [text](uint32_t mode, bool is_directory) {
    for (const std::string_view clause : split(text, ',')) {
      const std::optional<uint32_t> changed = apply_clause(clause, mode, is_directory);
      if (!changed) throw dockerfile::mistake(quote(text) + " is no mode such as 755 or u+x");
      mode = *changed;
    }
    return mode;
  };
  change(0, false);
  return change;
}

void Placer::ensure_directory(const std::string& path) {
  if (path.empty() || placed_.contains(path)) return;
  const std::string parent(tree::parent_of(path));
  ensure_directory(parent);
  // An archive may go on under a link of its own, which the layer follows.
  const bool is_behind_link = !parent.empty() && placed_.at(parent) == Kind::symlink;
  placed_[path] = is_behind_link ? Kind::symlink : Kind::directory;
  if (is_behind_link || placing_.implies_directories) return;
  const image::Overlaid there = image_.at(path);
  if (there.is_directory()) return Relay::begin(image::entry_of(path, *there.node()));
  if (there.node() != nullptr) throw Error(Code::build_failed, quote("/" + path) + " is no directory");
  const Owner owner = placing_.owner.value_or(Owner());
  Relay::begin({.path = path,
                .kind = Kind::directory,
                .mode = 0755,
                .uid = owner.uid,
                .gid = owner.gid,
                .mtime_seconds = std::time(nullptr),
                .role = tree::Role::plain});
}

void Placer::enter(const std::string& directory) {
  directory_ = image_.resolve(directory);
  last_parent_.reset();
  ensure_directory(directory_);
}

std::string Placer::place_of(const std::string& path) {
  const std::string_view parent = tree::parent_of(path);
  if (!last_parent_ || last_parent_->first != parent) {
    last_parent_.emplace(parent, image_.resolve(tree::join(directory_, parent)));
    ensure_directory(last_parent_->second);
  }
  return tree::join(last_parent_->second, tree::last_part_of(path));
}

void Placer::begin(const Entry& given) {
  if (given.path.empty()) return;
  Entry entry = given;
  if (entry.kind == Kind::hardlink) entry.target = place_of(tree::normal_path(entry.target));
  entry.path = place_of(entry.path);
  const image::Overlaid there = image_.at(entry.path);
  const bool is_directory = entry.kind == Kind::directory;
  if (entry.role != tree::Role::opaque) {
    entry.role = tree::Role::plain;
    if (is_directory && there.is_symlink() && image_.at(image_.resolve(entry.path)).is_directory()) return;
    if (!is_directory && there.is_directory())
      throw Error(Code::build_failed, "a file can't replace the directory " + quote("/" + entry.path));
  }
  if (placing_.owner) std::tie(entry.uid, entry.gid) = std::pair(placing_.owner->uid, placing_.owner->gid);
  if (placing_.change_mode) entry.mode = placing_.change_mode(entry.mode, is_directory);
  if (is_directory || entry.kind == Kind::symlink) placed_[entry.path] = entry.kind;
  Relay::begin(entry);
}

void send_tree(image::View& view, const image::Overlaid& place, const std::string& path, tree::Sink& sink,
               const tree::Patterns& excluded) {
  TreeSender{view, sink, excluded}.send(place, path);
}

}  // namespace dsec::builder
