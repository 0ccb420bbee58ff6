#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tar/decompress.h"
#include "tar/feed.h"
#include "tar/handles.h"
#include "tar/member.h"
#include "tar/pipe.h"
#include "tar/tar.h"
#include "tree/holes.h"

namespace dsec::tar {
namespace {

class Reader {
 public:
  Reader(Input plain, tree::Sink& sink, Ending ending)
      : feed_(std::move(plain)), sink_(sink), ending_(ending) {}

  void run() {
    archive_read_support_format_tar(archive_.get());
    if (archive_read_open(archive_.get(), &feed_, nullptr, Feed::supply, nullptr) != ARCHIVE_OK) {
      feed_.rethrow();
      if (feed_.bytes_read() == 0 && ending_ == Ending::loose) return;
      if (feed_.bytes_read() == 0) throw Error(Code::invalid_archive, "the archive is empty, and so no tar");
      throw Error(Code::invalid_archive,
                  feed_.bytes_read() < kBlock
                      ? "the archive is truncated, or no tar"
                      : "the archive is no tar, plain or compressed with gzip, zstd or xz");
    }
    while (archive_entry* const member = next_member()) {
      const tree::Entry entry = entry_from(member, pax_records_in(feed_.stop_recording(position())));
      last_path_ = entry.path;
      const uint64_t holes = entry.kind == tree::Kind::file ? holes_in(member, entry) : 0;
      holes_.spend(holes, entry.path);
      sink_.begin(entry);
      if (entry.kind == tree::Kind::file && !send_contents(entry, holes)) return;
      if (archive_read_data_skip(archive_.get()) != ARCHIVE_OK) throw failure();
      feed_.start_recording(position());
    }
    feed_.expect_end(ending_);
  }

 private:
  uint64_t position() const { return archive_filter_bytes(archive_.get(), 0); }

  Error failure() const {
    feed_.rethrow();
    const bool cut = feed_.has_ended() && feed_.bytes_read() - position() < kBlock;
    return {Code::invalid_archive, std::string("the archive is ") +
                                       (cut ? "truncated" : "truncated or damaged") + " near member " +
                                       quote(last_path_) + ": " + reason_of(archive_.get())};
  }

  archive_entry* next_member() {
    const PlainLocale locale;
    archive_entry* member = nullptr;
    const int status = archive_read_next_header(archive_.get(), &member);
    feed_.rethrow();
    if (status == ARCHIVE_EOF) return nullptr;
    // Warnings are about pax records, which are read again and more strictly.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) throw failure();
    return member;
  }

  static uint64_t holes_in(archive_entry* member, const tree::Entry& entry) {
    if (archive_entry_sparse_reset(member) == 0) return 0;
    uint64_t holes = entry.size;
    la_int64_t offset = 0;
    la_int64_t length = 0;
    while (archive_entry_sparse_next(member, &offset, &length) == ARCHIVE_OK) {
      holes -= std::min<uint64_t>(holes, length);
    }
    return holes;
  }

  // False if the contents are whole, and a loose tar ends in their padding.
  bool send_contents(const tree::Entry& entry, uint64_t holes_paid_for) {
    uint64_t done = 0;
    const auto zeros_up_to = [&](uint64_t offset) {
      const uint64_t paid = std::min(holes_paid_for, offset - done);
      holes_paid_for -= paid;
      holes_.spend(offset - done - paid, entry.path);
      tree::write_zeros(sink_, offset - done);
    };
    for (;;) {
      const void* data = nullptr;
      size_t size = 0;
      la_int64_t signed_offset = 0;
      const int status = archive_read_data_block(archive_.get(), &data, &size, &signed_offset);
      if (status != ARCHIVE_OK) {
        feed_.rethrow();
        const bool may_end =
            ending_ == Ending::loose && feed_.has_ended() && done + holes_paid_for == entry.size;
        if (status != ARCHIVE_EOF && !may_end) throw failure();
        zeros_up_to(entry.size);
        return status == ARCHIVE_EOF;
      }
      if (size == 0) continue;
      const auto offset = static_cast<uint64_t>(signed_offset);
      if (offset < done || offset > entry.size || size > entry.size - offset) {
        throw Error(Code::invalid_archive, "member " + quote(entry.path) + " has a damaged sparse map");
      }
      zeros_up_to(offset);
      sink_.write({static_cast<const char*>(data), size});
      done = offset + size;
    }
  }

  Feed feed_;
  tree::Sink& sink_;
  Ending ending_;
  std::unique_ptr<archive, Free> archive_ = own(archive_read_new());
  tree::HoleBudget holes_;
  std::string last_path_;
};

}  // namespace

void read(const Input& input, tree::Sink& sink) { Reader(decompress(input), sink, Ending::marked).run(); }

void read_layer(const Input& input, tree::Sink& sink, const Output& observe) {
  pipe(decompress(input), [&](const Input& plain) {
    const auto observed = [&](std::span<char> buffer) {
      const size_t count = plain(buffer);
      observe({buffer.data(), count});
      return count;
    };
    Reader(observed, sink, Ending::loose).run();
  });
}

}  // namespace dsec::tar
