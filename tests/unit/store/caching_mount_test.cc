#define FUSE_USE_VERSION 31
#include <fuse.h>

#include <thread>

#include "store/objects.h"
#include "support/scratch.h"

namespace dsec::store {
namespace {

std::string behind(const char* path) {
  return *static_cast<const std::string*>(fuse_get_context()->private_data) + path;
}

// Shows a directory as 3FS would to another node: the kernel remembers for long what it has looked up.
class CachingMount {
 public:
  CachingMount(std::string source, const std::string& target) : source_(std::move(source)) {
    fuse_operations operations{};
    operations.getattr = [](const char* path, struct stat* status, fuse_file_info* /*file*/) {
      return ::stat(behind(path).c_str(), status) < 0 ? -errno : 0;
    };
    operations.read = [](const char* path, char* buffer, size_t size, off_t at, fuse_file_info* /*file*/) {
      return static_cast<int>(read_file_at(AT_FDCWD, behind(path)).copy(buffer, size, at));
    };
    fuse_args arguments{};
    for (const char* each : {"test", "-onegative_timeout=600,entry_timeout=600"})
      fuse_opt_add_arg(&arguments, each);
    fuse_ = fuse_new(&arguments, &operations, sizeof operations, &source_);
    fuse_opt_free_args(&arguments);
    if (fuse_mount(fuse_, target.c_str()) != 0) return;
    target_ = target;
    server_ = std::thread([this] { fuse_loop(fuse_); });
  }

  ~CachingMount() {
    if (is_mounted()) {
      ::umount2(target_.c_str(), MNT_FORCE | MNT_DETACH);
      server_.join();
      fuse_unmount(fuse_);
    }
    fuse_destroy(fuse_);
  }

  bool is_mounted() const { return !target_.empty(); }

 private:
  std::string source_;
  std::string target_;
  fuse* fuse_ = nullptr;
  std::thread server_;
};

TEST(Directory, ShowsAtOnceWhatAnotherNodeHasPutWhereNothingWas) {
  if (!test::can_mount()) GTEST_SKIP() << "mounting needs root";
  const test::Scratch scratch;
  scratch.sh("mkdir real mounted");
  const CachingMount mount(scratch / "real", scratch / "mounted");
  if (!mount.is_mounted()) GTEST_SKIP() << "this host has no FUSE";
  const auto writer = open_objects({.url = scratch / "real"});
  const auto reader = open_objects({.url = scratch / "mounted"});
  for (const std::string key : {"names/first", "names/second"}) {
    EXPECT_FALSE(reader->get(key, 9) || reader->stat(key + "-too"));
    writer->put(key, "new");
    writer->put(key + "-too", "new");
    ASSERT_FALSE(exists_at(AT_FDCWD, scratch / ("mounted/" + key)));
    EXPECT_EQ(reader->get(key, 9), "new");
    EXPECT_TRUE(reader->stat(key + "-too"));
  }
}

}  // namespace
}  // namespace dsec::store
