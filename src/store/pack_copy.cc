#include "store/pack_copy.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::store {
namespace {

constexpr uint64_t kChunksInCopy = 64;
constexpr uint64_t kMostTraceBytes = 256 * kKiB;

std::vector<std::string> read_checked(const PackReader& reader, uint64_t first, uint64_t count) {
  for (bool is_last_try = false;; is_last_try = true) {
    try {
      std::vector<std::string> stored = reader.read_stored(first, count);
      reader.unpack(first, stored);
      return stored;
    } catch (const Error& error) {
      if (is_last_try || error.code() != Code::unreadable_data) throw;
    }
  }
}

void copy_trace(Objects& from, Objects& to, const Pack& pack) {
  const std::string key = "traces/" + pack.id;
  if (to.stat(key)) return;
  // It is only a hint, so one that is too large is cut and not refused.
  if (const auto trace = from.get_range(key, 0, kMostTraceBytes)) to.put(key, *trace);
}

}  // namespace

uint64_t copy_pack(Objects& from, Objects& to, const Pack& pack, const std::string& scratch_directory,
                   const std::stop_token& stop) {
  const auto require_wanted = [&] {
    if (stop.stop_requested()) throw Error(Code::unavailable, "the copy was stopped");
  };
  require_wanted();
  copy_trace(from, to, pack);
  if (const auto there = to.stat(pack.key()); there && there->size == pack.stored_bytes) return 0;
  const PackReader reader(from, pack);
  const Fd file = open_at(AT_FDCWD, scratch_directory, O_TMPFILE | O_RDWR, 0600);
  for (uint64_t first = 0; first < pack.chunks(); first += kChunksInCopy) {
    require_wanted();
    for (const std::string& chunk :
         read_checked(reader, first, std::min(kChunksInCopy, pack.chunks() - first)))
      write_all(file.get(), chunk);
  }
  write_all(file.get(), reader.table());
  to.put_file(pack.key(), file.get());
  return pack.stored_bytes;
}

bool are_one_store(Objects& read, Objects& written) {
  const std::string key = "tmp/" + random_hex(32);
  written.put(key, "\n");
  const bool shows = read.stat(key).has_value();
  written.remove(key);
  return shows;
}

}  // namespace dsec::store
