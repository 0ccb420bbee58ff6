#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "base/text.h"
#include "tree/acl.h"
#include "tree/entry.h"
#include "tree/walk.h"

namespace dsec::test {

using tree::Kind;

struct Item : tree::Entry {
  std::string contents;

  Item with_mode(uint32_t bits) const {
    return changed([&](Item& item) { item.mode = bits; });
  }
  Item with_owner(uint32_t id) const {
    return changed([&](Item& item) { item.uid = item.gid = id; });
  }
  Item with_xattr(const std::string& name, const std::string& value) const {
    return changed([&](Item& item) { item.xattrs[name] = value; });
  }
  Item changed(const std::function<void(Item&)>& change) const {
    Item copy = *this;
    change(copy);
    return copy;
  }
};
using Items = std::vector<Item>;

inline Item item(const std::string& path, Kind kind, uint32_t mode, const std::string& target = "") {
  return {{.path = path, .kind = kind, .mode = mode, .mtime_seconds = 1'700'000'000, .target = target}};
}
inline Item file(const std::string& path, const std::string& contents = "") {
  return item(path, Kind::file, 0644).changed([&](Item& made) {
    made.contents = contents;
    made.size = contents.size();
  });
}
inline Item dir(const std::string& path, uint32_t mode = 0755) { return item(path, Kind::directory, mode); }
inline Item soft(const std::string& path, const std::string& to) {
  return item(path, Kind::symlink, 0777, to);
}
inline Item hard(const std::string& path, const std::string& to) {
  return item(path, Kind::hardlink, 0644, to);
}

inline void send(const Items& items, tree::Sink& sink) {
  for (const Item& each : items) {
    sink.begin(each);
    // An odd size, so that pieces don't line up with blocks.
    for (size_t at = 0; at < each.contents.size(); at += 70'001) {
      sink.write(std::string_view(each.contents).substr(at, 70'001));
    }
  }
}

class Collector : public tree::Sink {
 public:
  void begin(const tree::Entry& entry) override { items.push_back({entry}); }
  void write(std::string_view data) override { items.back().contents += data; }
  void finish() override {}

  Items items;
};

inline Items walked(const std::string& path, const tree::WalkOptions& options = {}) {
  Collector collector;
  tree::walk(path, collector, options);
  return collector.items;
}

inline std::vector<std::string> paths_of(const Items& items) {
  std::vector<std::string> paths;
  paths.reserve(items.size());
  for (const Item& each : items) paths.push_back(each.path);
  return paths;
}

inline std::map<std::string, Item> by_path(const Items& items) {
  std::map<std::string, Item> found;
  for (const Item& each : items) found[each.path] = each;
  return found;
}

// A line for each path, in which no name of a hard-linked file is special. Equal trees give equal lines.
inline std::map<std::string, std::string> describe(const Items& items) {
  const std::map<std::string, Item> all = by_path(items);
  const auto real = [&](const Item& each) {
    return each.kind == Kind::hardlink ? &all.at(each.target) : &each;
  };
  std::map<const Item*, std::string> first_names;
  std::map<std::string, std::string> lines;
  for (const auto& [path, named] : all) {
    const Item& each = *real(named);
    std::ostringstream line;
    line << "kind " << static_cast<int>(each.kind) << " mode " << std::oct << each.mode << std::dec
         << " owner " << each.uid << ":" << each.gid << " time " << each.mtime_seconds << "."
         << each.mtime_nanoseconds << " device " << each.device_major << ":" << each.device_minor << " size "
         << each.size << " hash " << std::hash<std::string>()(each.contents) << " target " << each.target
         << " inode of " << first_names.try_emplace(&each, path).first->second;
    for (const auto& [name, value] : each.xattrs)
      line << " " << name << "=" << std::hash<std::string>()(value);
    lines[path] = line.str();
  }
  return lines;
}

inline testing::AssertionResult same_trees(const Items& actual, const Items& expected) {
  auto got = describe(actual);
  for (const auto& [path, line] : describe(expected)) {
    if (got[path] != line) {
      return testing::AssertionFailure()
             << quote(path) << "\n  is:        " << got[path] << "\n  should be: " << line;
    }
    got.erase(path);
  }
  if (!got.empty()) return testing::AssertionFailure() << quote(got.begin()->first) << " should not exist";
  return testing::AssertionSuccess();
}

inline std::string random_bytes(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string bytes;
  while (bytes.size() < count) {
    const uint64_t word = random();
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  bytes.resize(count);
  return bytes;
}

// user::rw-,user:USER:rw-,group::r--,mask::rw-,other::---, which goes with the mode 660.
inline std::string acl_for(uint32_t user) {
  constexpr uint32_t kNoId = ~0U;
  const posix_acl_xattr_entry rules[] = {{ACL_USER_OBJ, 6, kNoId},
                                         {ACL_USER, 6, user},
                                         {ACL_GROUP_OBJ, 4, kNoId},
                                         {ACL_MASK, 6, kNoId},
                                         {ACL_OTHER, 0, kNoId}};
  return std::string("\2\0\0\0", 4).append(reinterpret_cast<const char*>(rules), sizeof rules);
}

// cap_net_raw=ep
inline std::string net_raw_capability() { return std::string("\1\0\0\2\0\x20", 6).append(14, '\0'); }

}  // namespace dsec::test
