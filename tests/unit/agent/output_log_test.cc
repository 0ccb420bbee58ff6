#include "agent/output_log.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <random>

#include "base/fd.h"

namespace dsec::agent {
namespace {

char byte_at(uint64_t offset) { return static_cast<char>(offset * 2654435761U >> 13); }

void append(OutputLog& log, size_t count) {
  std::string bytes(count, '\0');
  for (size_t i = 0; i < count; ++i) bytes[i] = byte_at(log.end() + i);
  log.append(bytes);
}

uint64_t read_checked(const OutputLog& log, uint64_t offset, size_t most) {
  const std::string bytes = log.read(offset, most);
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] == byte_at(offset + i)) continue;
    ADD_FAILURE() << "a wrong byte at " << offset + i;
    break;
  }
  return offset + bytes.size();
}

// A writer and a reader at random speeds. Returns the least that was ever kept, once there was enough.
uint64_t race(OutputLog& log, uint64_t total) {
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  uint64_t least_kept = UINT64_MAX;
  for (uint64_t next = 0; next < total;) {
    if (random() % 3 != 0 && log.make_room(next)) {
      append(log, random() % (1U << (random() % 19)));
    } else {
      EXPECT_GE(next, log.begin());
      next = read_checked(log, next, random() % (256 * kKiB));
    }
    EXPECT_LT(log.end() - next, kMaxLeadBytes + 256 * kKiB);
    if (log.end() > kKeptOutputBytes) least_kept = std::min(least_kept, log.end() - log.begin());
  }
  return least_kept;
}

TEST(OutputLog, KeepsTheLastBytesAndGivesTheirRoomBack) {
  const Fd file(::memfd_create("spool", MFD_CLOEXEC));
  Spool spool(file.get());
  {
    OutputLog neighbour(spool);
    append(neighbour, kMiB);
    neighbour.settle(0);
    OutputLog log(spool);
    EXPECT_GE(race(log, 40 * kMiB), kKeptOutputBytes);
    for (uint64_t next = log.begin(); next < log.end();) next = read_checked(log, next, kMiB);
    EXPECT_EQ(read_checked(neighbour, 0, kMiB), kMiB);
  }
  struct stat status{};
  ASSERT_EQ(::fstat(file.get(), &status), 0);
  EXPECT_EQ(status.st_blocks, 0);
}

TEST(OutputLog, LosesNothingThatAReaderNeedsOnAFullDisk) {
  const Fd full = open_at(AT_FDCWD, "/dev/full", O_RDWR);
  Spool spool(full.get());
  OutputLog log(spool);
  EXPECT_LT(race(log, 20 * kMiB), kMiB);
}

TEST(OutputLog, TheEndOfAProcessSparesAReaderThatIsFarBehind) {
  const Fd file(::memfd_create("spool", MFD_CLOEXEC));
  Spool spool(file.get());
  OutputLog log(spool);
  while (log.end() < kKeptOutputBytes + kMiB && log.make_room(log.end())) append(log, 64 * kKiB);
  const uint64_t needed = log.begin();
  log.settle(needed);
  EXPECT_EQ(log.begin(), needed);
  EXPECT_GT(read_checked(log, needed, kMiB), needed);
}

}  // namespace
}  // namespace dsec::agent
