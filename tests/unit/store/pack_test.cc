#include "store/pack.h"

#include "base/units.h"
#include "contents.h"
#include "memory.h"
#include "support/errors.h"

namespace dsec::store {
namespace {

using test::fails_with;

Pack put_pack(Objects& objects, const std::string& contents) {
  const Fd packed = file_of("");
  Pack pack = write_pack(file_of(contents).get(), packed.get());
  objects.put_file(pack.key(), packed.get());
  return pack;
}

TEST(Pack, GivesBackAFileOfAnySize) {
  Shelf shelf;
  Memory objects(shelf);
  for (const size_t size : {0UL, 1UL, kChunkBytes, kChunkBytes + 1, 5 * kMiB + 3}) {
    const std::string contents = noise(size / 2) + std::string(size - size / 2, 'x');
    const Pack pack = put_pack(objects, contents);
    EXPECT_EQ(pack, put_pack(objects, contents));
    EXPECT_EQ(pack.stored_bytes, objects.stat(pack.key())->size);
    EXPECT_LT(pack.stored_bytes, size / 2 + size / 50 + 200);
    const PackReader reader(objects, pack);
    EXPECT_TRUE(reader.read(0, pack.chunks()) == contents) << size;
    if (pack.chunks() < 2) continue;
    const std::string second = PackReader(objects, pack, reader.table()).read(1, 1);
    EXPECT_TRUE(second == contents.substr(kChunkBytes, kChunkBytes));
    EXPECT_TRUE(reader.matches(1, second) && !reader.matches(0, second));
  }
}

TEST(Pack, NeverGivesWrongBytes) {
  Shelf shelf;
  Memory objects(shelf);
  const std::string contents = std::string(kChunkBytes, 'x') + noise(50);
  const Pack pack = put_pack(objects, contents);
  std::string& stored = shelf.objects[pack.key()].contents;
  size_t refusals = 0;
  for (char& byte : stored) {
    byte ^= 4;
    try {
      EXPECT_TRUE(PackReader(objects, pack).read(0, 2) == contents);
    } catch (const Error& error) {
      refusals += error.code() == Code::unreadable_data ? 1 : 0;
    }
    byte ^= 4;
  }
  EXPECT_GE(refusals, stored.size() - 2);  // A frame's header has bits that change nothing.
  stored[stored.size() - 12] = 2;
  EXPECT_TRUE(fails_with(Code::unreadable_data, "newer format", [&] { PackReader(objects, pack); }));
  stored.pop_back();
  EXPECT_TRUE(fails_with(Code::unreadable_data, "cut short", [&] { PackReader(objects, pack); }));
  objects.remove(pack.key());
  EXPECT_TRUE(fails_with(Code::unreadable_data, "missing", [&] { PackReader(objects, pack); }));
}

TEST(Pack, AFailedWriteStopsAllThreads) {
  const Fd full = open_at(AT_FDCWD, "/dev/full", O_WRONLY);
  EXPECT_TRUE(fails_with(Code::disk_full, "pack",
                         [&] { write_pack(file_of(std::string(9 * kMiB, 'x')).get(), full.get()); }));
}

}  // namespace
}  // namespace dsec::store
