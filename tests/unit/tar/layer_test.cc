#include "support/errors.h"
#include "support/tars.h"

namespace dsec::test {
namespace {

tar::Input input_of(std::string_view bytes) {
  return [bytes](std::span<char> buffer) mutable {
    const size_t count = bytes.copy(buffer.data(), buffer.size());
    bytes.remove_prefix(count);
    return count;
  };
}

Items unpack_layer(std::string_view bytes) {
  Collector sink;
  std::string observed;
  tar::read_layer(input_of(bytes), sink, [&](std::string_view data) { observed += data; });
  EXPECT_TRUE(observed == bytes);
  return sink.items;
}

TEST(TarLayer, MayEndAnywhereAfterTheLastContents) {
  const Items items = {dir("d"), file("d/z", "end")};
  const std::string bytes = tar_of(items);
  const size_t whole = bytes.rfind("end") + 3;
  for (size_t size = whole - 3; size < whole; ++size) {
    EXPECT_TRUE(fails_with(Code::invalid_archive, "truncated", [&] { unpack_layer(bytes.substr(0, size)); }));
  }
  for (const size_t size : {whole, whole + 1, bytes.size() - 1024, bytes.size() - 512, bytes.size()}) {
    EXPECT_TRUE(same_trees(unpack_layer(bytes.substr(0, size)), items)) << size;
  }
}

TEST(TarLayer, MayBeEmpty) {
  for (const size_t size : {0, 512, 1024}) EXPECT_TRUE(unpack_layer(std::string(size, '\0')).empty());
}

TEST(TarLayer, WhatFollowsTheEndMarkerIsOnlyObserved) {
  const Items items = {file("a", random_bytes(5 << 20, 1))};
  EXPECT_TRUE(same_trees(unpack_layer(tar_of(items) + tar_of({file("b", random_bytes(5 << 20, 2))})), items));
}

TEST(TarLayer, AZeroedHeaderIsNotTakenForTheEnd) {
  std::string bytes = tar_of({file("a"), file("b"), file("c")});
  bytes.replace(512, 512, 512, '\0');
  EXPECT_TRUE(fails_with(Code::invalid_archive, "damaged", [&] { unpack_layer(bytes); }));
}

TEST(TarLayer, ExceptionsOfCallbacksPassThrough) {
  const std::string bytes = tar_of({file("big", std::string(20 << 20, 'x'))});
  const auto fail = [](std::string_view) { throw Error(Code::unavailable, "gone"); };
  const auto ignore = [](std::string_view) {};
  const auto breaks = [whole = input_of(std::string_view(bytes).substr(0, 9 << 20))](std::span<char> buffer) {
    const size_t count = whole(buffer);
    return count > 0 ? count : throw Error(Code::unavailable, "gone");
  };
  Collector sink;
  EXPECT_TRUE(fails_with(Code::unavailable, "gone", [&] { tar::read_layer(breaks, sink, ignore); }));
  EXPECT_TRUE(fails_with(Code::unavailable, "gone", [&] { tar::read_layer(input_of(bytes), sink, fail); }));
  EXPECT_TRUE(fails_with(Code::unavailable, "gone",
                         [&] { tar::read_layer(input_of(bytes), *tar::make_writer(fail), ignore); }));
}

}  // namespace
}  // namespace dsec::test
