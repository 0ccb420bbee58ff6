#include "store/pack.h"

#include <zstd.h>

#include "base/error.h"
#include "digest/sha256.h"
#include "store/pack_table.h"

namespace dsec::store {
namespace {

// Bytes may have been spoiled on their way, and not in the store.
template <typename Fetch>
std::string with_second_try(Fetch fetch) {
  try {
    return fetch();
  } catch (const Error& error) {
    if (error.code() != Code::unreadable_data) throw;
  }
  return fetch();
}

std::string fetch(Objects& objects, const Pack& pack, uint64_t at, uint64_t size) {
  std::optional<std::string> bytes = objects.get_range(pack.key(), at, size);
  if (!bytes) throw Error(Code::unreadable_data, pack.key() + " is missing from the store");
  if (bytes->size() != size) throw Error(Code::unreadable_data, pack.key() + " in the store is cut short");
  return std::move(*bytes);
}

std::string fetch_table(Objects& objects, const Pack& pack) {
  const uint64_t size = table_bytes(pack);
  if (size > pack.stored_bytes)
    throw Error(Code::unreadable_data, "the sizes of " + pack.key() + " are wrong");
  return with_second_try([&] {
    std::string table = fetch(objects, pack, pack.stored_bytes - size, size);
    check_table(table, pack);
    return table;
  });
}

bool decompress(std::string_view stored, std::span<char> contents) {
  if (stored.size() == contents.size()) return stored.copy(contents.data(), stored.size()) > 0;
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  return ZSTD_decompressDCtx(context.get(), contents.data(), contents.size(), stored.data(), stored.size()) ==
         contents.size();
}

}  // namespace

PackReader::PackReader(Objects& objects, Pack pack) : PackReader(objects, pack, fetch_table(objects, pack)) {}

PackReader::PackReader(Objects& objects, Pack pack, std::string_view saved_table)
    : objects_(objects), pack_(std::move(pack)), table_(saved_table), offsets_{0} {
  check_table(table_, pack_);
  offsets_.reserve(pack_.chunks() + 1);
  for (uint64_t chunk = 0; chunk < pack_.chunks(); ++chunk) {
    offsets_.push_back(offsets_.back() + row_of(table_, chunk).stored_bytes);
  }
}

std::string PackReader::read(uint64_t first_chunk, uint64_t count) const {
  return with_second_try([&] { return unpack(first_chunk, read_stored(first_chunk, count)); });
}

std::vector<std::string> PackReader::read_stored(uint64_t first_chunk, uint64_t count) const {
  if (first_chunk > pack_.chunks() || count > pack_.chunks() - first_chunk) {
    throw Error(Code::internal, "a read past the end of " + pack_.key());
  }
  if (count == 0) return {};
  const auto offsets = std::span(offsets_).subspan(first_chunk, count + 1);
  const std::string bytes = fetch(objects_, pack_, offsets.front(), offsets.back() - offsets.front());
  std::vector<std::string> stored(count);
  for (size_t i = 0; i < count; ++i)
    stored[i] = bytes.substr(offsets[i] - offsets[0], offsets[i + 1] - offsets[i]);
  return stored;
}

std::string PackReader::unpack(uint64_t first_chunk, std::span<const std::string> stored) const {
  std::string contents;
  contents.reserve(stored.size() * kChunkBytes);
  for (size_t i = 0; i < stored.size(); ++i) {
    const uint64_t chunk = first_chunk + i;
    contents.resize(i * kChunkBytes + chunk_bytes(pack_, chunk));
    const auto to = std::span(contents).subspan(i * kChunkBytes);
    if (!decompress(stored[i], to) || !matches(chunk, {to.data(), to.size()})) {
      throw Error(
          Code::unreadable_data,
          "chunk " + std::to_string(chunk) + " of " + pack_.key() +
              " in the store is damaged; import the image again, or pull it by its origin with --force");
    }
  }
  return contents;
}

bool PackReader::matches(uint64_t chunk, std::string_view contents) const {
  return chunk < pack_.chunks() && Sha256().add(contents).finish() == row_of(table_, chunk).sha256;
}

}  // namespace dsec::store
