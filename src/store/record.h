#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/catalog.h"

// The small objects of a store, all of which name some packs. docs/store.md gives their layout.
namespace dsec::store {

inline constexpr size_t kCallsAtOnce = 32;

struct Record {
  Entry entry;
  int64_t life = 0;  // Of a claim, a hold or a notice: seconds from when it was last written.

  // Both times are rounded down, so a second may be missing between them.
  bool has_expired(const Listed& object, int64_t now) const { return now > object.written_at + life + 1; }
};

void write_record(Objects& objects, const std::string& key, const Record& record);

// Throws Code::unreadable_data if it is damaged or newer.
std::optional<Record> read_record(Objects& objects, const std::string& key);

// Null for one that has gone since it was listed.
std::vector<std::optional<Record>> read_records(Objects& objects, const std::vector<Listed>& listed,
                                                const std::stop_token& stop = {});

void throw_if_stopped(const std::stop_token& stop);

// Those under `directory` whose keys go on with just `depth` SHA-256s. Other files are not ours.
std::vector<Listed> list_hashed(Objects& objects, const std::string& directory, size_t depth = 1);

std::string name_key(const std::string& name);
std::vector<std::string> index_keys(const Entry& image);

// Of "sha256:...". Throws Code::invalid_argument.
std::string hex_of(const std::string& digest);

// By the store's clock, which takes a write to read.
int64_t store_time(Objects& objects);

bool have_common(const std::vector<std::string>& some, std::vector<std::string> others);

}  // namespace dsec::store
