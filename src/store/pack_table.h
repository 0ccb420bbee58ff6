#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "store/pack.h"

// The table that ends a pack: a row for each chunk, then a trailer. docs/store.md gives the layout.
namespace dsec::store {

struct ChunkRow {
  uint32_t stored_bytes = 0;  // Equal to the chunk's own size if it is not compressed.
  std::string_view sha256;    // Of the contents.
};

uint64_t table_bytes(const Pack& pack);
uint64_t chunk_bytes(const Pack& pack, uint64_t chunk);

void append_row(std::string& table, const ChunkRow& row);
void append_trailer(std::string& table, uint64_t file_bytes);

ChunkRow row_of(std::string_view table, uint64_t chunk);

// Throws Code::unreadable_data unless this is the table of that pack, in a version that we read.
void check_table(std::string_view table, const Pack& pack);

}  // namespace dsec::store
