#include <sys/stat.h>

#include <deque>
#include <random>

#include "base/text.h"
#include "support/errors.h"
#include "wire/messages.h"
#include "wire/tree_frames.h"

namespace dsec::wire {
namespace {

using test::fails_with;

struct Older {
  std::string name;
  auto fields() { return std::tie(name); }
};

struct Newer {
  std::string name;
  int32_t added = 7;
  auto fields() { return std::tie(name, added); }
};

struct Transcript : tree::Sink {
  void begin(const tree::Entry& entry) override { text += "[" + entry.path + "]"; }
  void write(std::string_view data) override { text += data.empty() ? "(nothing)" : data; }
  void finish() override { text += "."; }
  std::string text;
};

std::string receive(std::deque<Frame> frames) {
  Transcript transcript;
  receive_tree(
      [&] {
        Frame frame = frames.at(0);
        frames.pop_front();
        return frame;
      },
      transcript);
  return transcript.text;
}

Frame file(const std::string& path, uint64_t size) {
  return {Type::entry, encode_entry({.path = path, .size = size})};
}

// Running agents speak these bytes, so a change here strands their sandboxes at an upgrade.
TEST(Wire, Version1IsFixed) {
  EXPECT_EQ(to_hex(frame_bytes(Type::exit, encode(Exit{137, Outcome::timed_out, true, 258, 3, 4}))),
            "0144000030000000"
            "8900000000000000020000000000000001000000000000000201000000000000"
            "03000000000000000400000000000000");  // The times, which older agents don't send.
  EXPECT_EQ(to_hex(encode(FileRequest{"/a", "u", -1, 3})),
            "02000000000000002f61010000000000000075ffffffffffffffff0300000000000000"
            "000000000000000000000000000000000000000000000000"  // Level 3's, which older agents pass over.
            "0000000000000000000000000000000000000000000000000000000000000000");  // Level 4's.
}

// A field that moves, or changes its width, shows as another string of numbers.
template <typename Message>
std::string numbers_of(const Message& message) {
  const std::string bytes = encode(message);
  std::string text;
  for (const char byte : bytes)
    text += byte == 0 ? "" : byte > '9' ? std::string(1, byte) : std::to_string(byte);
  return text + "/" + std::to_string(bytes.size());
}

TEST(Wire, Level1IsFixed) {
  const wire::Run run{{},  {},  {}, "a", "b", "c",  true, 2,     3, "d", ProcessKind::shell,
                      "e", "f", 4,  5,   6,   true, 7,    {8, 9}};
  EXPECT_EQ(numbers_of(run), "1a1b1c1231d21e1f4561789/182");
  EXPECT_EQ(numbers_of(ReadOutput{"a", "b", true, 2, {3, 4}}), "1a1b1234/50");
  EXPECT_EQ(numbers_of(WriteInput{"a", "b", 2, true}), "1a1b21/34");
  EXPECT_EQ(numbers_of(Control{"a", Control::Action::dismiss, "b", 2, 3, 4, 5}), "1a61b2345/58");
  EXPECT_EQ(
      numbers_of(ProcessInfo{
          "a", ProcessKind::shell, "b", 3, true, 4, {5, 6}, true, {7, Outcome::timed_out, true, 8, 2, 3}}),
      "1a21b314561721823/122");
}

TEST(Wire, Level3IsFixed) {
  EXPECT_EQ(numbers_of(Status{3, true, 4}), "314/24");  // Earlier levels have the first two.
  EXPECT_EQ(numbers_of(FileRequest{"a", "b", 2, 3, true, true, true}), "1a1b23111/90");
  EXPECT_EQ(numbers_of(KeptNetwork{7}), "7/8");
}

TEST(Wire, Level4IsFixed) {
  const wire::Run run{.timeout_us = 0, .max_output = 0, .offsets = {2, 3}, .linger_us = 4, .revives = true};
  EXPECT_EQ(numbers_of(run), "2341/176");
  EXPECT_EQ(numbers_of(FileRequest{"a", "b", 2, 3, true, true, true, FileRequest::Change::make_directory, "c",
                                   true, true}),
            "1a1b2311121c11/91");
}

TEST(Wire, OlderAndNewerMessagesUnderstandEachOther) {
  EXPECT_EQ(decode<Older>(encode(Newer{"a", 1})).name, "a");
  EXPECT_EQ(decode<Newer>(encode(Older{"a"})).added, 7);
}

TEST(Wire, AFailureKeepsItsCodeAndErrno) {
  const Error error = decode_failure(encode_failure(file_error("open x", EISDIR)));
  EXPECT_EQ(error.code(), Code::file_error);
  EXPECT_EQ(error.os_error(), EISDIR);
  EXPECT_STREQ(error.what(), "open x: Is a directory");
}

TEST(Wire, AHeaderIsCheckedBeforeItsPayloadIsAllocated) {
  HeaderBytes header = encode_header(Type::data, kMaxPayloadBytes + 1);
  EXPECT_TRUE(fails_with(Code::internal, "too long", [&] { decode_header(header, kMaxPayloadBytes); }));
  header[0] = 2;
  EXPECT_TRUE(fails_with(Code::internal, "version 2", [&] { decode_header(header, kMaxRequestBytes); }));
}

TEST(Wire, DamagedMessagesAreRefusedOrReadWithinTheirBytes) {
  const std::string whole =
      encode(wire::Run{.programs = {"/bin/sh"}, .argv = {"sh", "-c", "true"}, .cwd = "/"});
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = whole.substr(0, 1 + random() % whole.size());
    damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      EXPECT_LE(decode<wire::Run>(damaged).argv.size(), damaged.size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Wire, ATreeReachesItsSinkWithNormalPaths) {
  EXPECT_EQ(receive({file("/a//b", 3), {Type::data, "xy"}, {Type::data, "z"}, {Type::done}}), "[a/b]xyz.");
}

TEST(Wire, EmptyDataBeforeAnyFileNeverReachesTheSink) {
  EXPECT_EQ(receive({{Type::data}, {Type::done}}), ".");
}

TEST(Wire, ALyingSenderOfATreeIsRefused) {
  EXPECT_TRUE(fails_with(Code::invalid_archive, "../up", [] { receive({file("../up", 0)}); }));
  EXPECT_TRUE(fails_with(Code::internal, "order", [] { receive({file("a", 1), {Type::data, "xy"}}); }));
  EXPECT_TRUE(fails_with(Code::internal, "order", [] { receive({file("a", 1), file("b", 0)}); }));
  EXPECT_TRUE(fails_with(Code::internal, "order", [] { receive({file("a", 1), {Type::done}}); }));
}

TEST(Wire, AnEntryThatNoFileCouldHaveIsRefused) {
  using tree::Kind;
  EXPECT_TRUE(fails_with(Code::invalid_archive, "is the root", [] { receive({file("/", 0)}); }));
  for (const tree::Entry& entry : {tree::Entry{.mode = S_IFCHR | 0666}, tree::Entry{.size = UINT64_MAX},
                                   tree::Entry{.mtime_nanoseconds = 1'000'000'000}}) {
    EXPECT_TRUE(fails_with(Code::internal, "impossible", [&] { decode_entry(encode_entry(entry)); }));
  }
  for (const tree::Entry& link :
       {tree::Entry{.path = "a", .kind = Kind::hardlink, .target = "."},
        tree::Entry{.path = "a", .kind = Kind::symlink},
        tree::Entry{.path = "a", .kind = Kind::symlink, .target = std::string("a\0b", 3)},
        tree::Entry{.path = "a", .kind = Kind::symlink, .target = std::string(4096, 'a')}}) {
    EXPECT_TRUE(fails_with(Code::invalid_archive, "is a link",
                           [&] { receive({{Type::entry, encode_entry(link)}}); }));
  }
}

}  // namespace
}  // namespace dsec::wire
