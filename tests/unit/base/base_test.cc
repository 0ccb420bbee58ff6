#include <linux/openat2.h>
#include <sys/stat.h>

#include <array>

#include "base/on_failure.h"
#include "base/text.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;

TEST(Error, NamesGoBothWays) {
  EXPECT_EQ(code_named(name_of(Code::disk_full)), Code::disk_full);
  EXPECT_EQ(fault_named("sandbox"), Fault::sandbox);
  EXPECT_EQ(code_named("no_such_code"), std::nullopt);
}

TEST(Error, ErrnoChoosesTheCode) {
  EXPECT_EQ(system_error("write", ENOSPC).code(), Code::disk_full);
  EXPECT_EQ(system_error("open", EMFILE).code(), Code::overloaded);
  EXPECT_EQ(system_error("open", EIO).code(), Code::internal);
  EXPECT_EQ(file_error("write", ENOSPC).code(), Code::file_error);
  EXPECT_STREQ(file_error("open f", ENOENT).within("copy").what(), "copy: open f: No such file or directory");
}

TEST(Error, OnlyThePlatformsFaultsAreRetryable) {
  const Error full = system_error("write", ENOSPC);
  EXPECT_TRUE(full.retryable());
  EXPECT_FALSE(full.blamed_on(Fault::sandbox).retryable());
  EXPECT_FALSE(Error(Code::invalid_argument, "bad").retryable());
}

TEST(Error, ForeignExceptionsAreTyped) {
  try {
    throw std::bad_alloc();
  } catch (const std::exception&) {
    EXPECT_EQ(current_error().code(), Code::overloaded);
  }
}

TEST(OnFailure, UndoesOnlyWhenThrowing) {
  int undone = 0;
  {
    const OnFailure undo([&] { ++undone; });
  }
  EXPECT_TRUE(fails_with(Code::internal, "first", [&] {
    const OnFailure undo([&] { throw Error(Code::unavailable, "second " + std::to_string(++undone)); });
    throw Error(Code::internal, "first");
  }));
  EXPECT_EQ(undone, 1);
}

TEST(Text, Helpers) {
  EXPECT_THAT(split("a,,b,", ','), ElementsAre("a", "", "b", ""));
  EXPECT_EQ(to_hex("\x01\xff"), "01ff");
  EXPECT_NE(random_hex(16), random_hex(16));
  EXPECT_EQ(quote("a\x1b[0m\n"), "'a\\x1b[0m\\x0a'");
  EXPECT_LT(quote(std::string(10'000, 'x')).size(), 400);
  EXPECT_EQ(parse_number<uint8_t>("255"), 255);
  for (const char* const bad : {"256", "", "1 ", "-1"}) EXPECT_EQ(parse_number<uint8_t>(bad), std::nullopt);
}

TEST(Fd, PipesCarryBytesAndCloseOnExec) {
  Pipe pipe = make_pipe();
  EXPECT_EQ(::fcntl(duplicate(pipe.read.get()).get(), F_GETFD), FD_CLOEXEC);
  write_all(pipe.write.get(), "hello");
  pipe.write.reset();
  std::array<char, 16> buffer{};
  EXPECT_EQ(std::string_view(buffer.data(), read_full(pipe.read.get(), buffer)), "hello");
}

TEST(Fd, ResolvingStaysBeneath) {
  const Scratch scratch;
  const Fd root = open_at(AT_FDCWD, scratch.path(), O_PATH);
  EXPECT_FALSE(try_open_resolving(root.get(), "..", O_PATH, RESOLVE_BENEATH));
  EXPECT_EQ(errno, EXDEV);
}

TEST(Files, RemovesDeepTreesAndFollowsNoLink) {
  const Scratch scratch;
  scratch.sh("mkdir kept doomed; echo x > kept/f; ln -s ../kept doomed/link");
  const Fd root = open_at(AT_FDCWD, scratch.path(), O_PATH);
  EXPECT_THAT(names_in(root.get()), ElementsAre("doomed", "kept"));
  Fd level = open_at(root.get(), "doomed", O_PATH);
  for (int depth = 0; depth < 3000; ++depth) level = ensure_directory_at(level.get(), "deeper", 0700);
  level.reset();
  remove_tree_at(root.get(), "doomed");
  remove_tree_at(root.get(), "missing");
  EXPECT_THAT(names_in(root.get()), ElementsAre("kept"));
  EXPECT_EQ(scratch.read("kept/f"), "x\n");
}

}  // namespace
}  // namespace dsec::test
