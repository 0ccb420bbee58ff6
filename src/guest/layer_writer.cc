#include "guest/layer_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/files.h"
#include "base/text.h"
#include "guest/changes_sender.h"
#include "tree/path.h"
#include "wire/tree_frames.h"

namespace dsec::guest {
namespace {

using tree::Kind;

class LayerWriter : public tree::Sink {
 public:
  explicit LayerWriter(bool is_unfitted) : is_unfitted_(is_unfitted) {}

  void begin(const tree::Entry& entry) override {
    end_file();
    const std::string path = "/" + entry.path;
    if (entry.kind == Kind::directory && entry.role == tree::Role::plain && is_directory(path)) {
      // Then it has such directories wherever its tar had none.
      const bool says_nothing = is_unfitted_ && entry.mode == 0755 && entry.uid == 0 && entry.gid == 0;
      if (!says_nothing) set_attributes(entry, path + "/.");
      return;
    }
    remove_tree_at(open_at(AT_FDCWD, "/" + std::string(tree::parent_of(entry.path)), O_PATH).get(),
                   std::string(tree::last_part_of(entry.path)));
    if (entry.role == tree::Role::whiteout) return;
    if (entry.kind == Kind::file) {
      file_ = open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
      unfinished_ = entry;
      return;
    }
    check(make(entry, path.c_str()), "make " + quote(path));
    if (entry.kind != Kind::hardlink) set_attributes(entry, path);
    if (entry.kind == Kind::directory) made_directories_.push_back(entry);
  }

  void write(std::string_view data) override { write_all(file_.get(), data); }

  void finish() override {
    end_file();
    for (const tree::Entry& directory : made_directories_) set_time(directory, "/" + directory.path);
    check(::futimens(open_at(AT_FDCWD, kLaidMark, O_WRONLY | O_CREAT, 0600).get(), nullptr), "note the time");
  }

 private:
  bool is_directory(const std::string& path) const {
    struct stat status{};
    return ::fstatat(AT_FDCWD, path.c_str(), &status, is_unfitted_ ? 0 : AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
  }

  static int make(const tree::Entry& entry, const char* path) {
    if (entry.kind == Kind::directory) return ::mkdir(path, 0700);
    if (entry.kind == Kind::symlink) return ::symlink(entry.target.c_str(), path);
    if (entry.kind == Kind::hardlink) return ::link(("/" + entry.target).c_str(), path);
    const mode_t type = entry.kind == Kind::fifo          ? S_IFIFO
                        : entry.kind == Kind::char_device ? S_IFCHR
                                                          : S_IFBLK;
    return ::mknod(path, type, makedev(entry.device_major, entry.device_minor));
  }

  static void set_attributes(const tree::Entry& entry, const std::string& path) {
    const std::string what = "set the attributes of " + quote(path);
    check(::lchown(path.c_str(), entry.uid, entry.gid), what);  // First, since it clears setuid.
    if (entry.kind != Kind::symlink) check(::chmod(path.c_str(), entry.mode), what);
    for (const auto& [name, value] : entry.xattrs)
      check(::lsetxattr(path.c_str(), name.c_str(), value.data(), value.size(), 0), what);
    set_time(entry, path);
  }

  static void set_time(const tree::Entry& entry, const std::string& path) {
    const timespec time{.tv_sec = entry.mtime_seconds, .tv_nsec = entry.mtime_nanoseconds};
    check(::utimensat(AT_FDCWD, path.c_str(), std::array{time, time}.data(), AT_SYMLINK_NOFOLLOW),
          "set the time of " + quote(path));
  }

  void end_file() {
    if (file_) set_attributes(unfinished_, "/" + unfinished_.path);
    file_.reset();
  }

  bool is_unfitted_;
  Fd file_;
  tree::Entry unfinished_;
  std::vector<tree::Entry> made_directories_;  // What is put in them changes their times.
};

}  // namespace

void receive_layer(const trunk::Unpack& unpack) {
  LayerWriter writer(unpack.is_unfitted);
  wire::receive_tree([] { return wire::receive(kCallFd).value(); }, writer, wire::decode_layers_entry);
  wire::send(kCallFd, wire::Type::done);
}

}  // namespace dsec::guest
