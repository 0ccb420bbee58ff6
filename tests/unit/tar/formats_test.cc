#include <sys/xattr.h>

#include <clocale>

#include "support/errors.h"
#include "support/random_tree.h"
#include "support/scratch.h"
#include "support/tars.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;

std::string record(const std::string& key, const std::string& value) {
  size_t length = key.size() + value.size() + 4;
  while (std::to_string(length).size() + key.size() + value.size() + 3 != length) ++length;
  return std::to_string(length) + " " + key + "=" + value + "\n";
}

// A tar of `items` whose first member has these pax records.
std::string with_records(const std::string& records, const Items& items = {file("f")}, char type = 'x') {
  std::string header = tar_of({file("header", records)});
  header.resize(header.size() - 1024);
  const int checksum = std::stoi(header.substr(148, 6), nullptr, 8) + type - header[156];
  header[156] = type;
  std::snprintf(&header[148], 7, "%06o", checksum & 0777777);
  return header + tar_of(items);
}

TEST(Tar, RandomTreesComeBackInAnyLocale) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::setlocale(LC_ALL, seed % 2 == 0 ? "C.UTF-8" : "C");
    const Items items = RandomTree(seed).make();
    EXPECT_TRUE(same_trees(untar(tar_of(items), 1 + seed * 997), items)) << "seed " << seed;
  }
}

TEST(Tar, AFirstNameThatIsACodecsMagicIsStillAName) {
  for (const std::string name : {"BZh91AY&SY", "\x1f\x8b\x08", "P*M\x18"})
    EXPECT_THAT(paths_of(untar(tar_of({file(name)}), 7)), ElementsAre(name));
}

TEST(Tar, NamesFromGnuTarAreExactBytes) {
  const Scratch scratch;
  // Decomposed, composed, not UTF-8, a tag character that iconv drops, and too long for a header.
  scratch.sh(R"sh(mkdir t; cd t
    for name in 'e\314\201' '\303\251' 'x\377\376' 'a\363\240\201\201' %0200d; do
      name=$(printf "$name"); echo x > "$name"; ln -s "$name" "$name.soft"; ln "$name" "$name.hard"
    done; touch -h -d @1000 . *)sh");
  for (const std::string locale : {"C.UTF-8", "C"}) {
    std::setlocale(LC_ALL, locale.c_str());
    for (const std::string format : {"pax", "gnu"}) {
      scratch.sh("LC_ALL=" + locale + " tar -C t -cf t.tar --format=" + format + " .");
      EXPECT_TRUE(same_trees(untar(scratch.read("t.tar")), walked(scratch / "t"))) << locale << " " << format;
    }
  }
}

TEST(Tar, GnuTarReadsWhatWeWrite) {
  const Scratch scratch;
  const Items items = {dir(""), dir("d"), file("d/" + std::string(200, 'n'), "1"), file("e\xcc\x81\xff", "2"),
                       soft("s", "\xc3\xa9")};
  write_all(open_at(AT_FDCWD, scratch / "t.tar", O_WRONLY | O_CREAT, 0600).get(), tar_of(items));
  scratch.sh("mkdir t; tar -C t -xpf t.tar --warning=no-unknown-keyword");
  Items arrived = walked(scratch / "t");
  for (Item& each : arrived) each = each.with_owner(0);
  EXPECT_TRUE(same_trees(arrived, items));
}

TEST(Tar, MembersLandUnderTheRootOrAreRefused) {
  EXPECT_THAT(paths_of(untar(tar_of({file("/bin/t"), file("./etc/t")}))), ElementsAre("bin/t", "etc/t"));
  EXPECT_TRUE(fails_with(Code::invalid_archive, "'../t'", [] { untar(tar_of({file("../t")})); }));
  EXPECT_TRUE(fails_with(Code::invalid_archive, "'h'", [] { untar(tar_of({hard("h", "../t")})); }));
}

TEST(Tar, ReadsEveryFormOfSparseFile) {
  const Scratch scratch;
  scratch.sh(R"(mkdir t; cd t; truncate -s 3M holes; printf x > z
    for at in $(seq 1 30); do printf data | dd of=some bs=64k seek=$at conv=notrunc status=none; done
    cp some ends-in-hole; truncate -s 5M ends-in-hole; touch -d @1000 . *)");
  for (const std::string format : {"gnu", "pax --sparse-version=0.0", "pax --sparse-version=0.1", "pax"}) {
    scratch.sh("tar -C t -cSf t.tar --sort=name --format=" + format + " .");
    EXPECT_TRUE(same_trees(untar(scratch.read("t.tar")), walked(scratch / "t"))) << format;
  }
}

TEST(Tar, RefusesASparseBombBeforeSendingAnything) {
  const Scratch scratch;
  scratch.sh("truncate -s 1T bomb; printf x >> bomb; tar -cSf t.tar bomb");
  Collector sink;
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "bomb", [&] { read_tar(scratch.read("t.tar"), sink); }));
  EXPECT_TRUE(sink.items.empty());
}

TEST(Tar, ReadsBothFormsOfXattr) {
  const std::string records = record("SCHILY.xattr.user.a%3Db", std::string("\0\n", 2)) +
                              record("LIBARCHIVE.xattr.user.c%20d", "aGk") +
                              record("SCHILY.xattr.security.capability", net_raw_capability());
  const std::map<std::string, std::string> expected{{"user.a=b", std::string("\0\n", 2)},
                                                    {"user.c d", "hi"},
                                                    {"security.capability", net_raw_capability()}};
  EXPECT_EQ(untar(with_records(records)).at(0).xattrs, expected);
}

TEST(Tar, ReadsAclsAsText) {
  for (const char* const text : {"user::rw-\nuser:77:rw-\ngroup::r--\nmask::rw-\nother::---\n",
                                 "user::rw-,group::r--,other::---,user:ann:rw-:77,mask::rw-"}) {
    const Item read =
        untar(
            with_records(record("SCHILY.acl.access", text) + record("SCHILY.acl.default", text), {dir("d")}))
            .at(0);
    EXPECT_EQ(read.xattrs.at("system.posix_acl_access"), acl_for(77));
    EXPECT_EQ(read.xattrs.at("system.posix_acl_default"), acl_for(77));
    EXPECT_EQ(read.mode, 0660);
  }
  EXPECT_TRUE(untar(with_records(record("SCHILY.acl.access", "user::rw-,group::r--,other::r--")))
                  .at(0)
                  .xattrs.empty());
  EXPECT_TRUE(fails_with(Code::invalid_archive, "'ann'", [] {
    untar(
        with_records(record("SCHILY.acl.access", "user::rw-,user:ann:rw-,group::r--,mask::rw-,other::---")));
  }));
}

TEST(Tar, ReadsAclsFromGnuTar) {
  const Scratch scratch;
  scratch.sh("touch f");
  const auto set = [&](const std::string& acl) {
    return ::setxattr((scratch / "f").c_str(), "system.posix_acl_access", acl.data(), acl.size(), 0) == 0;
  };
  // The user 1 has a name on most hosts, which GNU tar puts in the text in place of the number.
  for (const auto& [user, flags] :
       {std::pair(54321, "--acls"), std::pair(1, "--acls --xattrs --xattrs-include='*'")}) {
    if (!set(acl_for(user))) GTEST_SKIP() << "no ACLs here";
    scratch.sh(std::string("tar -cf t.tar ") + flags + " f");
    const Item read = untar(scratch.read("t.tar")).at(0);
    EXPECT_EQ(read.xattrs.at("system.posix_acl_access"), acl_for(user)) << flags;
    EXPECT_EQ(read.mode, 0660);
  }
}

TEST(Tar, AnEmptyTarHasNoEntries) {
  EXPECT_TRUE(untar(tar_of({})).empty());
  EXPECT_TRUE(untar(std::string(10'240, '\0')).empty());
}

TEST(Tar, PassesOverGlobalHeadersLikeThoseOfGit) {
  EXPECT_THAT(paths_of(untar(with_records(record("comment", "abc"), {file("f")}, 'g'))), ElementsAre("f"));
}

TEST(Tar, RefusesMalformedPaxRecords) {
  for (const char* const records : {"99 path=x\n", "x path=x\n", "9 pathxx\n"}) {
    EXPECT_TRUE(fails_with(Code::invalid_archive, "damaged", [&] { untar(with_records(records)); }))
        << records;
  }
}

}  // namespace
}  // namespace dsec::test
