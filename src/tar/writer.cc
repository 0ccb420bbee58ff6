#include <exception>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "tar/handles.h"
#include "tar/tar.h"

namespace dsec::tar {
namespace {

using tree::Kind;

unsigned type_of(Kind kind) {
  if (kind == Kind::directory) return AE_IFDIR;
  if (kind == Kind::symlink) return AE_IFLNK;
  if (kind == Kind::fifo) return AE_IFIFO;
  if (kind == Kind::char_device) return AE_IFCHR;
  return kind == Kind::block_device ? AE_IFBLK : AE_IFREG;
}

std::unique_ptr<archive_entry, Free> member_from(const tree::Entry& entry) {
  auto owned = own(archive_entry_new());
  archive_entry* const member = owned.get();
  archive_entry_copy_pathname(member, entry.path.empty() ? "./" : entry.path.c_str());
  archive_entry_set_mode(member, type_of(entry.kind) | entry.mode);
  archive_entry_set_uid(member, entry.uid);
  archive_entry_set_gid(member, entry.gid);
  archive_entry_set_mtime(member, entry.mtime_seconds, entry.mtime_nanoseconds);
  archive_entry_set_size(member, static_cast<la_int64_t>(entry.size));
  archive_entry_set_rdevmajor(member, entry.device_major);
  archive_entry_set_rdevminor(member, entry.device_minor);
  if (entry.kind == Kind::symlink) archive_entry_copy_symlink(member, entry.target.c_str());
  if (entry.kind == Kind::hardlink) archive_entry_copy_hardlink(member, entry.target.c_str());
  for (const auto& [name, value] : entry.xattrs) {
    archive_entry_xattr_add_entry(member, name.c_str(), value.data(), value.size());
  }
  return owned;
}

class Writer final : public tree::Sink {
 public:
  explicit Writer(Output output) : output_(std::move(output)) {
    must(archive_write_set_format_pax(archive_.get()));
    must(archive_write_set_bytes_per_block(archive_.get(), 128 * kKiB));
    must(archive_write_set_bytes_in_last_block(archive_.get(), 1));
    must(archive_write_open(archive_.get(), this, nullptr, emit, nullptr));
  }

  // Freeing pads the last file and writes an end marker, which would make a cut tar look whole.
  ~Writer() override { abandoned_ = true; }

  void begin(const tree::Entry& entry) override {
    expect_whole_file();
    if (entry.kind == Kind::socket) return;
    const PlainLocale locale;
    path_ = entry.path;
    left_ = entry.size;
    must(archive_write_header(archive_.get(), member_from(entry).get()));
  }

  void write(std::string_view data) override {
    if (data.size() > left_)
      throw Error(Code::invalid_archive, quote(path_) + " has more data than its size says");
    left_ -= data.size();
    if (!data.empty()) must(archive_write_data(archive_.get(), data.data(), data.size()));
  }

  void finish() override {
    expect_whole_file();
    must(archive_write_close(archive_.get()));
  }

 private:
  static la_ssize_t emit(archive* /*handle*/, void* self, const void* data, size_t size) noexcept {
    Writer& writer = *static_cast<Writer*>(self);
    if (writer.abandoned_ || writer.failure_) return -1;
    try {
      writer.output_({static_cast<const char*>(data), size});
    } catch (...) {
      writer.failure_ = std::current_exception();
      return -1;
    }
    return static_cast<la_ssize_t>(size);
  }

  // A warning says that a name went out as plain bytes, which is what we want.
  void must(la_ssize_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status < ARCHIVE_WARN) {
      throw Error(Code::invalid_archive,
                  "a tar can't hold " + quote(path_) + ": " + reason_of(archive_.get()));
    }
  }

  void expect_whole_file() const {
    if (left_ > 0) throw Error(Code::invalid_archive, quote(path_) + " is cut short");
  }

  Output output_;
  std::exception_ptr failure_;
  bool abandoned_ = false;
  std::string path_;
  uint64_t left_ = 0;
  std::unique_ptr<archive, Free> archive_ = own(archive_write_new());  // Last, since freeing calls emit().
};

}  // namespace

std::unique_ptr<tree::Sink> make_writer(Output output) { return std::make_unique<Writer>(std::move(output)); }

}  // namespace dsec::tar
