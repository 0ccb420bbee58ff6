#pragma once

#include <string>
#include <vector>

#include "base/units.h"
#include "tar/tar.h"
#include "target.h"
#include "tree/entry.h"
#include "tree/path.h"

namespace dsec::fuzz {

struct Member : tree::Entry {
  std::string contents;
};

// Holds its source to the contract of a Sink.
class CheckedTree final : public tree::Sink {
 public:
  void begin(const tree::Entry& entry) override {
    require_whole_file();
    REQUIRE(entry.path == tree::normal_path(entry.path));
    REQUIRE(entry.kind != tree::Kind::hardlink || entry.target == tree::normal_path(entry.target));
    REQUIRE(entry.kind == tree::Kind::file || entry.size == 0);
    REQUIRE(entry.mode <= 07777);
    // A few bytes of a sparse tar may stand for gigabytes.
    if (entry.size > 2 * kMiB) throw Error(Code::limit_exceeded, "too large to examine");
    members.push_back({entry});
  }

  void write(std::string_view data) override {
    REQUIRE(!members.empty() && data.size() <= members.back().size - members.back().contents.size());
    members.back().contents += data;
  }

  void finish() override { require_whole_file(); }

  std::vector<Member> members;

 private:
  void require_whole_file() const {
    REQUIRE(members.empty() || members.back().contents.size() == members.back().size);
  }
};

inline void send(const std::vector<Member>& members, tree::Sink& sink) {
  for (const Member& member : members) {
    sink.begin(member);
    if (!member.contents.empty()) sink.write(member.contents);
  }
  sink.finish();
}

inline std::string tar_of(const std::vector<Member>& members) {
  std::string bytes;
  send(members, *tar::make_writer([&](std::string_view data) { bytes += data; }));
  return bytes;
}

inline std::vector<Member> members_in(std::string_view tar) {
  CheckedTree tree;
  const auto input = [&](std::span<char> buffer) {
    const size_t count = tar.copy(buffer.data(), buffer.size());
    tar.remove_prefix(count);
    return count;
  };
  tar::read(input, tree);
  tree.finish();
  return std::move(tree.members);
}

inline std::vector<Member> sample_tree() {
  using tree::Kind;
  return {{{.path = "usr/bin", .kind = Kind::directory, .mode = 0755}},
          {{.path = "usr/bin/a", .mode = 04755, .uid = 7, .size = 2, .xattrs = {{"user.a", "b"}}}, "hi"},
          {{.path = "usr/b", .kind = Kind::hardlink, .target = "usr/bin/a"}},
          {{.path = "bin", .kind = Kind::symlink, .mode = 0777, .target = "usr/bin"}},
          {{.path = "bin/.wh.gone", .mtime_seconds = 1, .mtime_nanoseconds = 5}},
          {{.path = "null", .kind = Kind::char_device, .device_major = 1, .device_minor = 3}}};
}

}  // namespace dsec::fuzz
