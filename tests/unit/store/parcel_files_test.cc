#include "store/parcel_files.h"

#include <sys/stat.h>

#include <boost/json/value.hpp>

#include "base/units.h"
#include "store/catalog.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace dsec::store {
namespace {

using test::fails_with;

class ParcelTest : public testing::Test {
 protected:
  Fd make_file() const { return open_at(AT_FDCWD, scratch.path(), O_TMPFILE | O_RDWR, 0600); }

  boost::json::object add(std::string_view contents) {
    const Fd file = make_file();
    write_all(file.get(), contents);
    return parcel.add(file.get());
  }

  test::Scratch scratch;
  std::shared_ptr<Objects> objects = open_objects({.url = scratch / "store"});
  ParcelFiles parcel{*objects, ParcelFiles::new_address("sb-1")};
};

TEST_F(ParcelTest, HolesStayHoles) {
  constexpr off_t kSize = 256 * kGiB + 3;
  const std::vector<off_t> places{0, 4 * kMiB - 2, kGiB + 5000, kSize - 4};
  const Fd file = make_file();
  for (const off_t at : places) ASSERT_EQ(::pwrite(file.get(), "data", 4, at), 4);
  const Fd copy = make_file();
  parcel.fetch(parcel.add(file.get()), copy.get());
  struct stat status{};
  ::fstat(copy.get(), &status);
  EXPECT_EQ(status.st_size, kSize);
  EXPECT_LT(status.st_blocks * 512, 64 * kKiB);
  for (const off_t at : places) {
    std::string bytes(4, '\0');
    read_full_at(copy.get(), bytes, at);
    EXPECT_EQ(bytes, "data");
  }
  EXPECT_EQ(objects->list(kParcelsDirectory).size(), 5);  // Two of the places lie across parts.
}

TEST_F(ParcelTest, TheStoreCanNeitherReadNorChangeIt) {
  const boost::json::object added = add("a secret");
  const std::string key = objects->list(kParcelsDirectory).at(0).key;
  std::string stored = objects->get(key, kMiB).value();
  EXPECT_THAT(stored, testing::Not(testing::HasSubstr("secret")));
  stored.back() ^= 1;
  objects->put(key, stored);
  EXPECT_TRUE(fails_with(Code::unreadable_data, "damaged", [&] { parcel.fetch(added, make_file().get()); }));
  parcel.discard();
  EXPECT_TRUE(fails_with(Code::unreadable_data, "missing", [&] { parcel.fetch(added, make_file().get()); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "packs", [&] { ParcelFiles(*objects, {"packs", ""}); }));
}

TEST_F(ParcelTest, FingerprintsGoByContents) {
  EXPECT_EQ(ParcelFiles::fingerprint_of(add("one")), ParcelFiles::fingerprint_of(add("one")));
  EXPECT_NE(ParcelFiles::fingerprint_of(add("one")), ParcelFiles::fingerprint_of(add("two")));
}

TEST_F(ParcelTest, ACollectionTakesThoseOverADayOld) {
  add("old");
  scratch.sh("touch -d '25 hours ago' store/moves/*/*/*");
  const boost::json::object young = add("young");
  scratch.sh("touch -d '23 hours ago' store/moves/*/*/1-0");
  EXPECT_EQ(Catalog(objects, "node").collect(false).objects, 1);
  parcel.fetch(young, make_file().get());
}

}  // namespace
}  // namespace dsec::store
