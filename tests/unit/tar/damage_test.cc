#include "support/errors.h"
#include "support/scratch.h"
#include "support/tars.h"

namespace dsec::test {
namespace {

Items sample() {
  return {dir("d"), file("d/" + std::string(150, 'n'), random_bytes(600, 1)), file("z", "end")};
}

std::string through(const std::string& command, const std::string& bytes) {
  const Scratch scratch;
  write_all(open_at(AT_FDCWD, scratch / "in", O_WRONLY | O_CREAT, 0600).get(), bytes);
  scratch.sh(command + " < in > out");
  return scratch.read("out");
}

class Compressed : public testing::TestWithParam<std::string> {
  void SetUp() override {
    if (!has_program(GetParam())) GTEST_SKIP() << GetParam() << " is not installed";
  }
};

TEST_P(Compressed, IsReadInAnyPieces) {
  Items items = sample();
  items.push_back(file("big", random_bytes(300'000, 2) + std::string(1 << 20, 'x')));
  const std::string bytes = through(GetParam(), tar_of(items));
  for (const size_t piece : {1, 4099, 1 << 30}) EXPECT_TRUE(same_trees(untar(bytes, piece), items));
}

TEST_P(Compressed, MayBeSeveralStreams) {
  const std::string tar = tar_of(sample());
  EXPECT_TRUE(same_trees(
      untar(through(GetParam(), tar.substr(0, 700)) + through(GetParam(), tar.substr(700))), sample()));
}

TEST_P(Compressed, ACutAnywhereIsRefused) {
  const std::string bytes = through(GetParam(), tar_of(sample()));
  for (size_t size = 1; size < bytes.size(); ++size) {
    ASSERT_TRUE(fails_with(Code::invalid_archive, "truncated", [&] { untar(bytes.substr(0, size)); }))
        << size;
  }
}

TEST_P(Compressed, ASecondArchiveIsNotDropped) {
  const std::string bytes = through(GetParam(), tar_of(sample()));
  EXPECT_TRUE(fails_with(Code::invalid_archive, "follows its end marker", [&] { untar(bytes + bytes); }));
}

TEST_P(Compressed, AFlippedBitIsRefusedOrHarmless) {
  const std::string bytes = through(GetParam(), tar_of(sample()));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1 << at % 8;
    try {
      const Items items = untar(damaged);
      // A plain tar has no checksum of its contents.
      ASSERT_TRUE(GetParam() == "cat" || same_trees(items, sample())) << at;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Code::invalid_archive) << error.what();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tar, Compressed, testing::Values("cat", "gzip", "zstd", "xz"),
                         [](const auto& test) { return test.param; });

TEST(Tar, AGzipHeaderMayHaveEveryFieldAndComeInPieces) {
  using namespace std::string_literals;
  std::string member = through("gzip -n", tar_of(sample()));
  member[3] = 4 | 8 | 16;
  member.insert(10, "\4\0AB\0\0name\0comment\0"s);
  for (const size_t piece : {1, 2, 7, 13}) EXPECT_TRUE(same_trees(untar(member, piece), sample()));
}

TEST(Tar, RefusesWhatIsNoTar) {
  for (const std::string& bytes :
       {std::string(), std::string("hello"), random_bytes(5000, 3), through("gzip", "")}) {
    EXPECT_TRUE(fails_with(Code::invalid_archive, "no tar", [&] { untar(bytes); }));
  }
}

TEST(Tar, AZeroedHeaderIsNotTakenForTheEnd) {
  std::string bytes = tar_of({file("a"), file("b"), file("c")});
  bytes.replace(512, 512, 512, '\0');
  EXPECT_TRUE(fails_with(Code::invalid_archive, "damaged", [&] { untar(bytes); }));
}

TEST(Tar, EndlessPaddingIsRefused) {
  Collector sink;
  const auto zeros = [](std::span<char> buffer) { return std::ranges::fill(buffer, '\0') - buffer.begin(); };
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "padding", [&] { tar::read(zeros, sink); }));
}

TEST(Tar, HeadersMayStraddleTheReadBuffer) {
  for (size_t blocks = 505; blocks < 515; ++blocks) {
    const Items items = {file("a", std::string(blocks * 512, 'a')),
                         file("\xc3\xa9").with_xattr("user.x", std::string(900, 'v'))};
    EXPECT_TRUE(same_trees(untar(tar_of(items)), items));
    EXPECT_EQ(untar(tar_of({items[0]})).size(), 1);
  }
}

TEST(Tar, ExceptionsOfCallbacksPassThrough) {
  const std::string bytes = tar_of({file("big", std::string(1 << 20, 'x'))});
  for (const size_t fails_at : {0, 300'000}) {
    Collector sink;
    size_t at = 0;
    const auto input = [&](std::span<char> buffer) {
      if (at >= fails_at) throw Error(Code::unavailable, "gone");
      const size_t count = bytes.copy(buffer.data(), 1000, at);
      at += count;
      return count;
    };
    EXPECT_TRUE(fails_with(Code::unavailable, "gone", [&] { tar::read(input, sink); }));
  }
  EXPECT_TRUE(fails_with(Code::unavailable, "gone", [&] {
    read_tar(bytes, *tar::make_writer([](std::string_view) { throw Error(Code::unavailable, "gone"); }));
  }));
}

TEST(Tar, AnAbandonedWriterLeavesATarThatIsSeenToBeCut) {
  std::string bytes;
  {
    const auto writer = tar::make_writer([&](std::string_view data) { bytes += data; });
    send({file("whole", std::string(1 << 20, 'x')),
          file("cut").changed([](Item& each) { each.size = 1ULL << 40; })},
         *writer);
  }
  EXPECT_TRUE(fails_with(Code::invalid_archive, "truncated", [&] { untar(bytes); }));
}

}  // namespace
}  // namespace dsec::test
