// An upload through E2B's API: its content type on one line, and then its body.

#include "e2b/multipart.h"

#include <array>

#include "async/loop.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using async::Task;
using Texts = std::vector<std::string>;

struct Pieces final : async::Input {
  Task<size_t> read(std::span<char> buffer) override {
    const size_t count = left.copy(buffer.data(), std::min(buffer.size(), piece));
    left.remove_prefix(count);
    co_return count;
  }
  void abandon() override { left = {}; }

  std::string_view left;
  size_t piece = 0;
};

Task<> collect(e2b::Multipart& form, Texts& texts) {
  for (;;) {
    const std::optional<e2b::Multipart::Part> part = co_await form.next();
    if (!part) co_return;
    texts.insert(texts.end(), {part->name, part->file_name, ""});
    std::array<char, 50> buffer{};
    for (size_t count = 1; count > 0; texts.back().append(buffer.data(), count))
      count = co_await form.read(buffer);
  }
}

std::optional<Texts> parts_in(std::string_view body, std::string_view type, size_t piece) {
  return unless_refused({Code::invalid_argument}, [&] {
    static async::Loop loop;
    Pieces input;
    input.left = body;
    input.piece = piece;
    e2b::Multipart form(input, type);
    Texts texts;
    loop.run(collect(form, texts));
    return texts;
  });
}

}  // namespace

bool examine(std::string_view input) {
  const std::string_view type = take_line(input);
  const std::optional<Texts> texts = parts_in(input, type, SIZE_MAX);
  REQUIRE(parts_in(input, type, 1 + input.size() / 8) == texts);
  for (size_t index = 2; texts && index < texts->size(); index += 3)
    REQUIRE(input.find("\r\n\r\n" + (*texts)[index] + "\r\n--") != std::string_view::npos);
  return texts.has_value();
}

std::vector<std::string> seeds() {
  return {
      "multipart/form-data; boundary=\"b\"\n--b\r\nContent-Disposition: form-data; name=file; "
      "filename=\"a\\\"\"\r\n\r\none\r\n--b\r\ncontent-disposition: a\r\n\r\n\r\n--b--"};
}

}  // namespace dsec::fuzz
