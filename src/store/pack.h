#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/objects.h"

// A pack is how the store keeps a file: chunks that are compressed one by one, then a table of their
// sizes and SHA-256s. Its id is the table's SHA-256, so the id pins every byte.
namespace dsec::store {

inline constexpr uint64_t kChunkBytes = uint64_t{128} << 10;  // Before compression. The last may be shorter.

struct Pack {
  std::string id;
  uint64_t bytes = 0;         // Of the file.
  uint64_t stored_bytes = 0;  // Of the object.

  std::string key() const { return "packs/" + id; }
  uint64_t chunks() const { return (bytes + kChunkBytes - 1) / kChunkBytes; }
  bool operator==(const Pack&) const = default;
};

// Packs all of the file `from` into the empty file `to`, in memory that doesn't grow with the contents.
Pack write_pack(int from, int to);

// Safe across threads. What is missing or damaged, on a second try too, is Code::unreadable_data.
class PackReader {
 public:
  PackReader(Objects& objects, Pack pack);                                // Fetches the table.
  PackReader(Objects& objects, Pack pack, std::string_view saved_table);  // Checks it against the id.

  const Pack& pack() const { return pack_; }
  const std::string& table() const { return table_; }

  // The verified contents of neighbouring chunks, by one read of the store.
  std::string read(uint64_t first_chunk, uint64_t count) const;

  // The same in two steps, with no second try. Between them the chunks are compressed, and unverified.
  std::vector<std::string> read_stored(uint64_t first_chunk, uint64_t count) const;
  std::string unpack(uint64_t first_chunk, std::span<const std::string> stored) const;

  bool matches(uint64_t chunk, std::string_view contents) const;

 private:
  Objects& objects_;
  Pack pack_;
  std::string table_;
  std::vector<uint64_t> offsets_;
};

}  // namespace dsec::store
