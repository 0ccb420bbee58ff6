#include "e2b/multipart.h"

#include <gmock/gmock.h>

#include <random>

#include "async/loop.h"
#include "base/error.h"

namespace dsec::e2b {
namespace {

using Files = std::vector<std::pair<std::string, std::string>>;

class Pieces : public async::Input {
 public:
  Pieces(std::string_view bytes, size_t most) : rest_(bytes), most_(most) {}

  async::Task<size_t> read(std::span<char> buffer) override {
    const size_t count = rest_.copy(buffer.data(), std::min(buffer.size(), most_));
    rest_.remove_prefix(count);
    co_return count;
  }
  void abandon() override {}

 private:
  std::string_view rest_;
  size_t most_;
};

async::Task<> gather(async::Input& body, size_t room, Files& files, bool& is_refused) try {
  Multipart multipart(body, R"(multipart/form-data; charset=x; Boundary="bb")");
  std::string buffer(room, '\0');
  for (;;) {
    const std::optional<Multipart::Part> part = co_await multipart.next();
    if (!part) co_return;
    files.emplace_back(part->file_name, "");
    for (size_t count = 1; count > 0; files.back().second.append(buffer, 0, count))
      count = co_await multipart.read(buffer);
  }
} catch (const Error& error) {
  is_refused = error.code() == Code::invalid_argument;
}

std::optional<Files> parse(std::string_view body, size_t piece, size_t room) {
  Pieces pieces(body, piece);
  Files files;
  bool is_refused = false;
  async::Loop().run(gather(pieces, room, files, is_refused));
  return is_refused ? std::nullopt : std::optional(files);
}

std::string part(const std::string& quoted_name, const std::string& content) {
  return "--bb\r\nContent-Type: a\r\ncontent-disposition: form-data; name=file; filename=" + quoted_name +
         "\r\n\r\n" + content + "\r\n";
}

TEST(Multipart, FindsThePartsWhereverTheBodyIsCutIntoPieces) {
  std::mt19937 random(1);
  const std::array<std::string, 5> near_misses{"\r", "\r\n", "\r\n-", "\r\n--bx", "x"};
  for (int round = 0; round < 100; ++round) {
    std::string content;
    for (size_t left = random() % 8; left > 0; --left)
      content += near_misses.at(random() % near_misses.size());
    const std::string body = "skipped\r\n" + part(R"("a;\"b\\")", content) + part("c", "") + "--bb--\r\n";
    EXPECT_EQ(parse(body, 1 + random() % 20, 1 + random() % 20), (Files{{R"(a;"b\)", content}, {"c", ""}}));
  }
}

TEST(Multipart, RefusesABodyThatEndsEarlyOrHasTooLongAHeader) {
  const std::string body = part("a", "content") + "--bb--";
  for (size_t size = 0; size < body.size(); ++size) EXPECT_FALSE(parse(body.substr(0, size), 99, 99)) << size;
  EXPECT_TRUE(parse(body, 99, 99));
  EXPECT_FALSE(parse(part(std::string(40'000, 'a'), "") + "--bb--", 9999, 99));
}

}  // namespace
}  // namespace dsec::e2b
