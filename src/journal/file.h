#pragma once

#include <span>
#include <vector>

#include "base/fd.h"
#include "journal/entry.h"

// One log on the disk: a header, and then a record for each operation's beginning and for its end. Every call
// blocks, but for the making of records.
namespace dsec::journal {

// It points into what it was made of.
struct Record {
  std::string head;
  std::vector<std::string_view> parts;

  uint64_t size() const;
};

// Without `has_contents`, it keeps only sizes and what is short.
Record record_of(uint64_t number, const Operation& operation, bool has_contents);
Record record_of(uint64_t number, const Outcome& outcome, bool has_contents);

// Where an entry lies, with what a log must remember of it.
struct Place {
  uint64_t number = 0;
  uint64_t beginning = 0;
  uint64_t end = 0;  // 0 if it has none.
  std::optional<std::string> key;
  std::string fingerprint;
  std::string call;
  double at = 0;  // Of the first try, if this stands for several.
  bool is_first_try = false;
  bool has_succeeded = false;
  bool is_refusal = false;
};

class File {
 public:
  struct Survey {
    std::vector<Place> places;  // By number.
    uint64_t size = 0;          // Without a last record that was cut short.
    uint64_t dropped = 0;       // Operations that have no entry.
    uint64_t damaged = 0;       // Records that are passed over.
  };

  // One that is missing is empty. Throws Code::unreadable_data for one of a later format.
  static File to_read(int directory, const std::string& name);
  static File to_write(int directory, const std::string& name);

  Survey survey(uint64_t most_bytes = UINT64_MAX) const;

  // These leave out contents that are longer than `most_kept`.
  Entry read(const Place& place, uint64_t most_kept = UINT64_MAX) const;
  Outcome read_outcome(uint64_t at, uint64_t most_kept = UINT64_MAX) const;

  // After the first `size` bytes, all or nothing. Returns where the last one begins, and advances `size`.
  uint64_t append(uint64_t& size, std::span<const Record> records) const;
  void set_dropped(uint64_t count) const;
  void cut_to(uint64_t size) const;

 private:
  explicit File(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace dsec::journal
