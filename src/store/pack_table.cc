#include "store/pack_table.h"

#include <algorithm>

#include "base/error.h"
#include "digest/sha256.h"

namespace dsec::store {
namespace {

constexpr uint32_t kPackVersion = 1;
constexpr std::string_view kMagic = "dsecpack";
constexpr size_t kHashBytes = 32;
constexpr size_t kRowBytes = 4 + kHashBytes;
constexpr size_t kTrailerBytes = 8 + 4 + 4 + kMagic.size();

void append_number(std::string& text, uint64_t number, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) text.push_back(static_cast<char>(number >> (8 * i)));
}

uint32_t number_at(std::string_view text, size_t at) {
  uint32_t number = 0;
  for (size_t i = 0; i < 4; ++i) number |= uint32_t{static_cast<unsigned char>(text[at + i])} << (8 * i);
  return number;
}

}  // namespace

uint64_t table_bytes(const Pack& pack) { return pack.chunks() * kRowBytes + kTrailerBytes; }

uint64_t chunk_bytes(const Pack& pack, uint64_t chunk) {
  return std::min(kChunkBytes, pack.bytes - chunk * kChunkBytes);
}

void append_row(std::string& table, const ChunkRow& row) {
  append_number(table, row.stored_bytes, 4);
  table += row.sha256;
}

void append_trailer(std::string& table, uint64_t file_bytes) {
  append_number(table, file_bytes, 8);
  append_number(table, kChunkBytes, 4);
  append_number(table, kPackVersion, 4);
  table += kMagic;
}

ChunkRow row_of(std::string_view table, uint64_t chunk) {
  return {number_at(table, chunk * kRowBytes), table.substr(chunk * kRowBytes + 4, kHashBytes)};
}

void check_table(std::string_view table, const Pack& pack) {
  if (table.size() >= kTrailerBytes && table.ends_with(kMagic) &&
      number_at(table, table.size() - kMagic.size() - 4) > kPackVersion) {
    throw Error(Code::unreadable_data, pack.key() + " in the store is in a newer format, or damaged");
  }
  std::string trailer;
  append_trailer(trailer, pack.bytes);
  if (table.size() != table_bytes(pack) || !table.ends_with(trailer) || sha256_hex(table) != pack.id) {
    throw Error(Code::unreadable_data, "the table of " + pack.key() + " in the store is damaged");
  }
}

}  // namespace dsec::store
