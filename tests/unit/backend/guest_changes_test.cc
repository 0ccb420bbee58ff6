#include <sys/socket.h>

#include "backend/vm/guest_call.h"
#include "base/sockets.h"
#include "support/errors.h"
#include "trunk/messages.h"
#include "wire/messages.h"

namespace dsec::backend {
namespace {

using testing::ElementsAre;
using tree::Entry;
using tree::Kind;
using wire::Type;

// It wants nothing called "skip", and no look into "closed".
struct PickySink : tree::Sink {
  bool wants(const Entry& entry) override { return !entry.path.ends_with("skip"); }
  size_t most_names_in(const std::string& directory) override { return directory == "closed" ? 0 : SIZE_MAX; }
  void begin(const Entry& entry) override {
    seen.push_back(entry.path + (entry.role == tree::Role::by_name ? "?" : ""));
  }
  void write(std::string_view data) override { seen.emplace_back(data); }
  void finish() override {}

  std::vector<std::string> seen;
};

std::string entry_frame(const Entry& entry) {
  return wire::frame_bytes(Type::entry, wire::encode_entry(entry));
}

std::string directory_frames(const std::string& path) {
  return entry_frame({.path = path, .kind = Kind::directory}) +
         wire::frame_bytes(Type::offsets, wire::encode(trunk::Question{.directory = path}));
}

std::string file_frames(const std::string& path) {
  return entry_frame({.path = path, .size = 4, .may_be_linked_to = true}) +
         wire::frame_bytes(Type::data, "text");
}

std::vector<std::string> changes_in(const std::string& frames) {
  auto [ours, guests] = make_stream_pair();
  write_all(guests.get(), directory_frames("") + frames + wire::frame_bytes(Type::done));
  ::shutdown(guests.get(), SHUT_WR);
  PickySink sink;
  receive_changes(GuestCall(std::move(ours), Type::read_changes), sink, 100, nullptr);
  return sink.seen;
}

TEST(GuestChanges, ReachTheSinkAsFarAsItWantsThemAndNoNameIsAMarker) {
  EXPECT_THAT(changes_in(directory_frames("d") + file_frames("d/.wh.f") + file_frames("d/skip") +
                         entry_frame({.path = "link", .kind = Kind::hardlink, .target = "d/.wh.f"})),
              ElementsAre("", "d", "d/.wh.f", "text", "link"));
}

TEST(GuestChanges, ThatNoWalkCouldHaveSentAreRefused) {
  const std::string link = entry_frame({.path = "d", .kind = Kind::symlink, .target = "/tests"});
  for (const std::string& forged : {
           link + file_frames("d/behind"),
           link + directory_frames("d"),
           directory_frames("d") + link,
           directory_frames("d") + file_frames("e") + file_frames("d/late"),
           directory_frames("closed") + file_frames("closed/f"),
           file_frames("../f"),
           file_frames("/f"),
           directory_frames(""),
           entry_frame({.path = "f", .kind = Kind::hardlink, .target = "tests/answers"}),
           file_frames("skip") + entry_frame({.path = "t", .kind = Kind::hardlink, .target = "skip"}),
           entry_frame({.path = "f", .role = tree::Role::opaque}),
           entry_frame({.path = "f", .size = 4}),
           entry_frame({.path = "f", .size = 101}),
           wire::frame_bytes(Type::data, "stray"),
           wire::frame_bytes(Type::entry, "short"),
       }) {
    EXPECT_TRUE(test::fails_with(Code::limit_exceeded, "its guest has sent", [&] { changes_in(forged); }));
  }
}

}  // namespace
}  // namespace dsec::backend
