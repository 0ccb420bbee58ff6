#include "vm/state_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "support/errors.h"
#include "vm/console.h"
#include "vm/plan.h"

namespace dsec::vm {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string make_state() {
  const Fd file = make_memory_file("state");
  StateWriter writer(file.get());
  for (const uint64_t page : {3, 4, 9}) writer.add(page * kPage, std::string(kPage, static_cast<char>(page)));
  writer.finish({.machine = "pc-i440fx-7.2", .devices = "devices", .disk_bytes = {5, 6}});
  return read_file_at(AT_FDCWD, path_of_fd(file.get()));
}

StateFile state_of(const std::string& bytes) { return {make_memory_file("state", bytes), bytes.size()}; }
void read_state(const std::string& bytes) { state_of(bytes).check_pages(); }

TEST(StateFile, JoinsNeighbouringPagesIntoRuns) {
  const StateFile state = state_of(make_state());
  state.check_pages();
  const Description& description = state.description();
  ASSERT_EQ(description.runs.size(), 2);
  EXPECT_EQ(description.runs[0].bytes, 2 * kPage);
  EXPECT_EQ(description.runs[1].offset, 9 * kPage);
  EXPECT_EQ(description.devices, "devices");
}

TEST(StateFile, NoticesEveryChangedByteThatMattersAndEveryCut) {
  const std::string whole = make_state();
  for (size_t at = 0; at < whole.size();
       at = at == 31 ? kPage : at + (at < kPage || at > 4 * kPage ? 1 : 61)) {
    std::string changed = whole;
    changed[at] ^= 0x10;
    EXPECT_TRUE(test::fails_with(Code::unreadable_data, "damaged", [&] { read_state(changed); })) << at;
    EXPECT_TRUE(test::fails_with(Code::unreadable_data, "damaged", [&] { read_state(whole.substr(0, at)); }))
        << at;
  }
}

TEST(Console, ShowsAPanicAndItsLastLinesAsPlainText) {
  std::string console = "early\r\nKernel panic - not syncing\r\n";
  for (int line = 0; line < 50; ++line) console += "trace " + std::to_string(line) + "\r\n";
  const std::string shown = last_lines(console + "\x1b[2J\x1b[01;01H\x1b\xff" + std::string(9999, 'x'));
  EXPECT_THAT(shown, AllOf(HasSubstr("Kernel panic"), HasSubstr("trace 49\n  ??x"), Not(HasSubstr("early"))));
  EXPECT_LT(shown.size(), 500);
}

}  // namespace
}  // namespace dsec::vm
