#include "tree/extractor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "tree/confined.h"
#include "tree/holes.h"
#include "tree/path.h"

namespace dsec::tree {
namespace {

struct Stamp {
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t mode = 0;
  std::array<timespec, 2> times{};  // As futimens takes them.
};

class Extractor final : public Sink {
 public:
  Extractor(Fd root, const ExtractOptions& options) : root_(std::move(root)), options_(options) {}
  ~Extractor() override { discard_unfinished(); }

  void begin(const Entry& entry) override {
    if (file_) throw cut_short();
    path_ = normal_path(entry.path);
    name_ = last_part_of(path_);
    stamp_ = {.uid = entry.uid,
              .gid = entry.gid,
              .mode = entry.mode & (options_.untrusted ? 01777 : 07777),
              .times = {{{0, UTIME_OMIT}, {entry.mtime_seconds, entry.mtime_nanoseconds}}}};
    if (path_.empty() && entry.kind == Kind::directory) return;
    if (path_.empty()) throw failure(EISDIR);
    if (is_left_out(entry)) {
      left_out_.insert(path_);
      return;
    }
    left_out_.erase(path_);
    open_parent();
    if (entry.kind == Kind::directory) return add_directory();
    if (entry.kind == Kind::file) return add_file(entry.size);
    if (entry.kind == Kind::hardlink) return add_hardlink(normal_path(entry.target));
    if (entry.kind == Kind::symlink) {
      if (entry.target.find('\0') != std::string::npos) throw failure(EINVAL);
      create([&](const char* name) { return ::symlinkat(entry.target.c_str(), parent_.get(), name); });
      give_away(stamp_, parent_.get(), unfinished_.c_str());
    } else {
      add_fifo();
    }
    must(::utimensat(parent_.get(), unfinished_.c_str(), stamp_.times.data(), AT_SYMLINK_NOFOLLOW));
    put_in_place();
  }

  void write(std::string_view data) override {
    if (data.empty()) return;
    if (!file_ || data.size() > size_ - offset_) {
      throw Error(Code::invalid_archive, quote(path_) + " has more data than its size says");
    }
    constexpr size_t kSmallestHole = 4096;
    ends_in_hole_ = data.size() >= kSmallestHole && all_zeros(data);
    for (size_t done = 0; !ends_in_hole_ && done < data.size();) {
      done += must(
          TEMP_FAILURE_RETRY(::pwrite(file_.get(), data.data() + done, data.size() - done, offset_ + done)));
    }
    offset_ += data.size();
    if (offset_ == size_) finish_file();
  }

  // Directories get their modes last, and children first, because a mode may lock the caller out.
  void finish() override {
    if (file_) throw cut_short();
    for (const auto& [path, stamp] : made_ | std::views::reverse) {
      if (!stamp) continue;
      path_ = path;
      Fd directory = try_enter_path(root_.get(), parent_of(path));
      if (directory) {
        directory.reset(::openat(directory.get(), std::string(last_part_of(path)).c_str(),
                                 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
      }
      if (!directory) throw failure();
      apply(*stamp, directory.get());
    }
    made_.clear();
  }

 private:
  Error failure(int os_error = errno) const { return file_error("write " + quote(path_), os_error); }
  Error cut_short() const { return {Code::invalid_archive, quote(path_) + " is cut short"}; }

  ssize_t must(ssize_t result) const {
    if (result < 0) throw failure();
    return result;
  }

  // An id that the user namespace lacks, as a company's may be, leaves the file the caller's.
  void give_away(const Stamp& stamp, int fd, const char* name) const {
    if (options_.keeps_owners &&
        ::fchownat(fd, name, stamp.uid, stamp.gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != EINVAL)
      throw failure();
  }

  void apply(const Stamp& stamp, int fd) const {
    give_away(stamp, fd, "");  // First, since it clears setuid.
    must(::fchmod(fd, stamp.mode));
    must(::futimens(fd, stamp.times.data()));
  }

  bool is_left_out(const Entry& entry) const {
    if (entry.kind == Kind::hardlink) return left_out_.contains(entry.target);
    if (entry.kind == Kind::fifo) return options_.untrusted;
    return entry.kind == Kind::char_device || entry.kind == Kind::block_device || entry.kind == Kind::socket;
  }

  void open_parent() {
    const std::string_view path = parent_of(path_);
    if (parent_ && path == parent_path_) return;
    parent_path_ = path;
    parent_ = try_enter_path(root_.get(), path);
    if (parent_) return;
    if (path.empty()) throw failure();
    Fd directory;
    std::string so_far;
    for (const std::string_view part : split(path, '/')) {
      so_far = join(so_far, part);
      directory = enter_or_make(directory ? directory.get() : root_.get(), so_far, 0755);
    }
    parent_ = std::move(directory);
  }

  Fd enter_or_make(int parent, const std::string& path, mode_t mode) {
    const std::string name(last_part_of(path));
    Fd directory = try_enter(root_.get(), parent, name);
    if (directory) return directory;
    if (errno == ELOOP) {
      must(::unlinkat(parent, name.c_str(), 0));
    } else if (errno != ENOENT) {
      throw failure();
    }
    if (::mkdirat(parent, name.c_str(), mode) == 0) {
      made_.try_emplace(path);
    } else if (errno != EEXIST) {
      throw failure();
    }
    directory = try_enter(root_.get(), parent, name);
    if (!directory) throw failure();
    return directory;
  }

  void add_directory() {
    enter_or_make(parent_.get(), path_, (stamp_.mode & 0777) | S_IRWXU);
    if (const auto made = made_.find(path_); made != made_.end()) made->second = stamp_;
  }

  // What exists is never opened, since it may be a link, a FIFO or a running program. Its successor
  // is made beside it, and put_in_place() swaps them.
  template <typename Make>
  void create(Make make) {
    std::string name = name_;
    if (make(name.c_str()) < 0) {
      if (errno != EEXIST) throw failure();
      name = ".dsec-" + random_hex(8);
      must(make(name.c_str()));
    }
    unfinished_ = std::move(name);
  }

  void put_in_place() {
    if (unfinished_ != name_) {
      must(::renameat(parent_.get(), unfinished_.c_str(), parent_.get(), name_.c_str()));
      discard_unfinished();  // Renaming one hard link onto another of the same file leaves both.
    }
    unfinished_.clear();
  }

  void discard_unfinished() {
    if (!unfinished_.empty() && !was_replaced()) ::unlinkat(parent_.get(), unfinished_.c_str(), 0);
  }

  // A client that lost its connection may have sent the tree anew before this call hears of that.
  bool was_replaced() const {
    struct stat own{};
    return file_ && ::fstat(file_.get(), &own) == 0 && own.st_nlink == 0;
  }

  void add_file(uint64_t size) {
    create([&](const char* name) {
      file_.reset(::openat(parent_.get(), name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      return file_.get();
    });
    size_ = size;
    offset_ = 0;
    ends_in_hole_ = false;
    if (size == 0) finish_file();
  }

  void finish_file() {
    if (ends_in_hole_) must(::ftruncate(file_.get(), size_));
    apply(stamp_, file_.get());
    must(::close(file_.release()));
    put_in_place();
  }

  void add_hardlink(const std::string& target) {
    const Fd source = try_enter_path(root_.get(), parent_of(target));
    if (!source) throw failure();
    const std::string source_name(last_part_of(target));
    create([&](const char* name) {
      return ::linkat(source.get(), source_name.c_str(), parent_.get(), name, 0);
    });
    put_in_place();
  }

  void add_fifo() {
    create([&](const char* name) { return ::mkfifoat(parent_.get(), name, 0600); });
    // Without /proc, only a descriptor lets a mode be set with no link followed.
    const Fd fifo(must(::openat(parent_.get(), unfinished_.c_str(),
                                O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC)));
    must(::fchmod(fifo.get(), stamp_.mode));
  }

  Fd root_;
  ExtractOptions options_;
  std::map<std::string, std::optional<Stamp>> made_;  // New directories; no stamp if only implied.
  std::set<std::string> left_out_;

  // The entry at hand.
  std::string path_;
  std::string name_;
  Stamp stamp_;
  std::string parent_path_;
  Fd parent_;
  std::string unfinished_;  // Its name in parent_ until it is whole.
  Fd file_;
  uint64_t size_ = 0;
  uint64_t offset_ = 0;
  bool ends_in_hole_ = false;
};

}  // namespace

std::unique_ptr<Sink> make_extractor(Fd root, const ExtractOptions& options) {
  return std::make_unique<Extractor>(std::move(root), options);
}

}  // namespace dsec::tree
