#pragma once

#include <set>

#include "support/trees.h"
#include "tree/path.h"

namespace dsec::test {

// Trees of every kind of file, with sizes and names near the edges of tar's and EROFS's formats.
class RandomTree {
 public:
  explicit RandomTree(uint64_t seed) : random_(seed) {}

  Items make() {
    add(dir(""));
    std::vector<std::string> directories{""};
    for (size_t count = below(120); count > 0; --count) {
      const std::string path = tree::join(directories[below(directories.size())], name());
      if (path.size() > 3000 || taken_.contains(path)) continue;
      const Item made = any_item(path);
      if (made.kind == Kind::directory) directories.push_back(path);
      add(made);
    }
    const std::string& crowded = directories[below(directories.size())];
    for (size_t count = one_of<size_t>({0, 0, 20, 200, 1500}); count > 0; --count) {
      const std::string path = tree::join(crowded, name());
      if (!taken_.contains(path)) add(file(path));
    }
    return items_;
  }

 private:
  size_t below(size_t bound) { return random_() % bound; }

  template <typename Value>
  Value one_of(std::initializer_list<Value> values) {
    return *(values.begin() + below(values.size()));
  }

  std::string text(size_t length, bool slashes) {
    std::string bytes = random_bytes(length, random_());
    for (char& byte : bytes) {
      if (byte == '\0' || (byte == '/' && !slashes)) byte = 'x';
    }
    return bytes;
  }

  std::string name() {
    if (below(4) == 0) {
      return one_of<const char*>({"-", "!", " ", "...", ".-", ".a", "a\nb", "A", "a", "e\xcc\x81", "\xc3\xa9",
                                  "\xff", "a\xf3\xa0\x81\x81", "a\\b", "._a", ".wh", "PaxHeader"});
    }
    return text(one_of<size_t>({3, 4, 8, 20, 99, 100, 101, 255}), false);
  }

  std::string contents() {
    const size_t size = below(25) == 0 ? one_of<size_t>({1 << 20, 2 << 20, 3 << 20}) + below(3) - 1
                                       : one_of<size_t>({1, 100, 512, 4096, 8192, 65536}) + below(3) - 1;
    std::string bytes = random_bytes(size, random_());
    if (below(3) == 0) {
      const size_t from = one_of<size_t>({0, size / 3});
      std::fill_n(bytes.begin() + from, one_of<size_t>({size - from, size * 2 / 3}), '\0');
    }
    return bytes;
  }

  Item any_item(const std::string& path) {
    const size_t choice = below(20);
    if (choice < 4) return dir(path);
    if (choice < 7)
      return soft(path, text(one_of<size_t>({1, 100, 101, 2000, 4031, 4032, 4033, 4095}), true));
    if (choice < 9 && !linkable_.empty()) return hard(path, linkable_[below(linkable_.size())]);
    if (choice == 9) return item(path, Kind::fifo, 0);
    if (choice > 11) return file(path, contents());
    Item device = item(path, choice == 10 ? Kind::char_device : Kind::block_device, 0);
    device.device_major = 1 + below(4095);
    device.device_minor = below(1 << 20);
    return device;
  }

  void add(Item made) {
    if (made.kind != Kind::symlink) made.mode = below(010000);
    made.uid = one_of<uint32_t>({0, 1234, 65535, 65536, 1 << 21, (1 << 30) - 1});
    made.gid = one_of<uint32_t>({0, 1234, 65536, (1 << 30) - 1});
    made.mtime_seconds = one_of<int64_t>({0, 1, 1'700'000'000, int64_t{1} << 31, int64_t{1} << 34, -86'400});
    made.mtime_nanoseconds = made.mtime_seconds < 0 ? 0 : one_of<uint32_t>({0, 1, 500'000'000, 999'999'999});
    if (made.kind == Kind::file || made.kind == Kind::directory) add_xattrs(made);
    if (made.kind != Kind::directory && made.kind != Kind::hardlink) linkable_.push_back(made.path);
    taken_.insert(made.path);
    items_.push_back(std::move(made));
  }

  void add_xattrs(Item& made) {
    if (below(4) != 0) return;
    for (size_t count = below(3); count > 0; --count) {
      const size_t size = below(30) == 0 ? 60'000 : one_of<size_t>({0, 1, 2, 3, 50, 4000, 4096});
      made.xattrs[one_of<const char*>({"user.", "trusted.", "security."}) + text(1 + below(20), true)] =
          random_bytes(size, random_());
    }
    if (below(3) == 0) made.xattrs["security.capability"] = net_raw_capability();
    if (below(3) == 0) made.xattrs[std::string(tree::kAccessAcl)] = acl_for(below(100'000));
    if (below(3) == 0 && made.kind == Kind::directory)
      made.xattrs[std::string(tree::kDefaultAcl)] = acl_for(7);
  }

  std::mt19937_64 random_;
  Items items_;
  std::set<std::string> taken_;
  std::vector<std::string> linkable_;
};

}  // namespace dsec::test
