#include "cli/copy_sinks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "cli/copy_plan.h"
#include "tree/extractor.h"

namespace dsec::cli {
namespace {

class Renamer final : public tree::Sink {
 public:
  Renamer(std::string name, tree::Sink& next) : name_(std::move(name)), next_(next) {}

  void begin(const tree::Entry& entry) override {
    tree::Entry renamed = entry;
    renamed.path = std::exchange(at_top_, false) ? name_ : below_top(entry.path);
    if (entry.kind == tree::Kind::hardlink) renamed.target = below_top(entry.target);
    next_.begin(renamed);
  }
  void write(std::string_view data) override { next_.write(data); }
  void finish() override { next_.finish(); }

 private:
  std::string below_top(const std::string& path) const { return name_.empty() ? path : name_ + "/" + path; }

  std::string name_;
  tree::Sink& next_;
  bool at_top_ = true;
};

Found look_up_locally(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) < 0) {
    if (errno == ENOENT) return {};
    throw file_error("copy to " + quote(path));
  }
  if (S_ISLNK(status.st_mode)) return {Found::Kind::link, std::filesystem::read_symlink(path)};
  if (S_ISDIR(status.st_mode)) return {Found::Kind::directory};
  return {S_ISREG(status.st_mode) ? Found::Kind::file : Found::Kind::other};
}

Fd open_directory(int parent, const std::string& path, int flags = 0) {
  Fd directory(::openat(parent, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
  if (!directory) throw file_error("open the directory " + quote(path));
  return directory;
}

class LocalCopy final : public tree::Sink {
 public:
  LocalCopy(std::string source, std::string destination)
      : source_(std::move(source)), destination_(std::move(destination)) {}

  void begin(const tree::Entry& entry) override {
    if (!extractor_) {
      begin_top(entry);
    } else if (is_directory_) {
      extractor_->begin(entry);
    } else {
      throw unexpected();
    }
  }

  void write(std::string_view data) override { extractor_->write(data); }

  void finish() override {
    if (!extractor_) throw unexpected();
    extractor_->finish();
    if (!made_) return;
    const std::array<timespec, 2> times{
        {{.tv_nsec = UTIME_OMIT}, {top_.mtime_seconds, top_.mtime_nanoseconds}}};
    if (::futimens(made_.get(), times.data()) < 0 || ::fchmod(made_.get(), top_.mode & ACCESSPERMS) < 0) {
      throw file_error("copy to " + quote(destination_));
    }
  }

 private:
  Error unexpected() const {
    return {Code::invalid_archive, quote(source_) + " is neither one regular file nor a directory"};
  }

  void begin_top(const tree::Entry& entry) {
    is_directory_ = entry.kind == tree::Kind::directory && entry.path.empty();
    if (!is_directory_ && entry.kind != tree::Kind::file) throw unexpected();
    const Placement placement = place_copy(source_, is_directory_, destination_, look_up_locally);
    Fd root = open_directory(AT_FDCWD, placement.directory);
    top_ = entry;
    if (!is_directory_) {
      if (placement.name.empty()) throw unexpected();
      top_.path = placement.name;
    } else if (!placement.name.empty()) {
      // The copy itself is the extractor's root, or a link in it could reach the copy's neighbours.
      const bool is_new = ::mkdirat(root.get(), placement.name.c_str(), S_IRWXU) == 0;
      if (!is_new && errno != EEXIST) throw file_error("make the directory " + quote(placement.name));
      root = open_directory(root.get(), placement.name, O_NOFOLLOW);
      if (is_new) made_ = duplicate(root.get());
    }
    extractor_ = tree::make_extractor(std::move(root), {.untrusted = true});
    extractor_->begin(top_);
  }

  std::string source_;
  std::string destination_;
  bool is_directory_ = false;
  tree::Entry top_;
  Fd made_;  // The top directory, if it is new. It gets its mode last, as that may forbid writing.
  std::unique_ptr<tree::Sink> extractor_;
};

}  // namespace

std::unique_ptr<tree::Sink> make_renamer(std::string name, tree::Sink& next) {
  return std::make_unique<Renamer>(std::move(name), next);
}

std::unique_ptr<tree::Sink> make_local_copy(std::string source, std::string destination) {
  return std::make_unique<LocalCopy>(std::move(source), std::move(destination));
}

}  // namespace dsec::cli
