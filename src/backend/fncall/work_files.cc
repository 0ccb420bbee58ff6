#include "backend/fncall/work_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <set>

#include "spawner/lane_protocol.h"
#include "tree/path.h"
#include "tree/walk.h"

namespace dsec::backend {
namespace {

using tree::Kind;

constexpr uint64_t kWithinRoot = RESOLVE_IN_ROOT | RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS;

Fd open_work_directory(int root) {
  Fd work = try_open_resolving(root, spawner::kWorkDirectory, O_RDONLY | O_DIRECTORY,
                               kWithinRoot | RESOLVE_NO_SYMLINKS);
  if (!work) throw file_error("open the work directory");
  return work;
}

// No link is ever a parent among WorkFiles, so a path can't lead out.
class FilePlacer {
 public:
  FilePlacer(int root, const Account& owner) : work_(open_work_directory(root)), owner_(owner) {}

  void place(const WorkFile& file) {
    const tree::Entry& entry = file.entry;
    const char* const path = entry.path.c_str();
    if (entry.kind == Kind::directory) return make_directory(entry.path);
    make_directory(std::string(tree::parent_of(entry.path)));
    if (entry.kind == Kind::hardlink) {
      check(::linkat(work_.get(), entry.target.c_str(), work_.get(), path, 0), "place a link");
    } else if (entry.kind == Kind::symlink) {
      check(::symlinkat(entry.target.c_str(), work_.get(), path), "place a link");
    } else {
      write(entry, file.bytes);
    }
    hand_over(path);
  }

 private:
  void make_directory(const std::string& path) {
    if (path.empty() || !made_.insert(path).second) return;
    make_directory(std::string(tree::parent_of(path)));
    check(::mkdirat(work_.get(), path.c_str(), 0755), "place a directory");
    hand_over(path.c_str());
  }

  void write(const tree::Entry& entry, std::string_view bytes) const {
    const Fd made = open_at(work_.get(), entry.path, O_WRONLY | O_CREAT | O_EXCL, entry.mode & 0777);
    write_all(made.get(), bytes);
    const timespec time{entry.mtime_seconds, entry.mtime_nanoseconds};
    if (time.tv_sec != 0) check(::futimens(made.get(), std::array{time, time}.data()), "date a file");
  }

  void hand_over(const char* path) const {
    check(::fchownat(work_.get(), path, kFirstHostId + owner_.uid, kFirstHostId + owner_.gid,
                     AT_SYMLINK_NOFOLLOW),
          "hand a file to the program");
  }

  Fd work_;
  const Account& owner_;
  std::set<std::string> made_;
};

class FileTaker : public tree::Sink {
 public:
  size_t most_names_in(const std::string& /*directory*/) override { return kMostWorkFiles; }

  void begin(const tree::Entry& entry) override {
    bytes_ += entry.size;
    if (files.size() == kMostWorkFiles || bytes_ > kMostBuiltBytes) {
      throw Error(Code::limit_exceeded, fmt::format("a build leaves at most {} files and {} MiB",
                                                    kMostWorkFiles, kMostBuiltBytes / kMiB));
    }
    if (entry.kind <= Kind::hardlink) files.emplace_back(WorkFile{entry}).bytes.reserve(entry.size);
  }
  void write(std::string_view data) override { files.back().bytes += data; }
  void finish() override {}

  WorkFiles files;

 private:
  uint64_t bytes_ = 0;
};

std::string fetch_file(int root, const std::string& path, uint64_t room) {
  const std::string whole = path.starts_with('/') ? path : tree::join(spawner::kWorkDirectory, path);
  const Fd found = try_open_resolving(root, whole, O_PATH, kWithinRoot);
  if (!found) throw file_error("read it");
  struct stat status{};
  check(::fstat(found.get(), &status), "measure a file");
  if (!S_ISREG(status.st_mode)) throw Error(Code::file_error, "it is not a regular file");
  if (static_cast<uint64_t>(status.st_size) > room)
    throw Error(Code::file_error, fmt::format("a run gives back at most {} MiB", kMostFetchedBytes / kMiB));
  std::string bytes(status.st_size, '\0');
  bytes.resize(read_full(open_at(AT_FDCWD, path_of_fd(found.get()), O_RDONLY).get(), bytes));
  return bytes;
}

}  // namespace

void place_files(int root, const WorkFiles& files, const Account& owner) {
  FilePlacer placer(root, owner);
  for (const WorkFile& file : files) placer.place(file);
}

WorkFiles take_work_directory(int root) {
  FileTaker taker;
  tree::walk(open_work_directory(root), spawner::kWorkDirectory, taker);
  return std::move(taker.files);
}

void fetch_files(int root, const std::vector<std::string>& paths, Ran& ran) {
  uint64_t room = kMostFetchedBytes;
  for (const std::string& path : std::set(paths.begin(), paths.end())) {
    try {
      std::string bytes = fetch_file(root, path, room);
      room -= bytes.size();
      ran.files[path] = std::move(bytes);
    } catch (const Error& error) {
      if (error.code() != Code::file_error) throw;
      ran.unfetched[path] = error.what();
    }
  }
}

}  // namespace dsec::backend
