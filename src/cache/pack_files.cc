#include "cache/pack_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <tuple>

#include "base/files.h"
#include "base/units.h"

namespace dsec::cache {
namespace {

using store::kChunkBytes;

constexpr const char* kCache = "/cache";
constexpr const char* kLayout = "/v1";
constexpr uint64_t kBlock = 4 * kKiB;

uint64_t in_blocks(uint64_t bytes) { return (bytes + kBlock - 1) / kBlock * kBlock; }

// All zeros if there is no file.
struct stat status_of(const Fd& file) {
  struct stat status{};
  ::fstat(file.get(), &status);
  return status;
}

// The mark is a modification time of 0, which the kernel itself takes away at a write.
bool is_sealed(const Fd& file) { return file && status_of(file).st_mtim.tv_sec == 0; }

bool has_data_at(const Fd& file, uint64_t at) {
  return ::lseek(file.get(), static_cast<off_t>(at), SEEK_DATA) == static_cast<off_t>(at);
}

std::string read_at(const Fd& file, uint64_t at, uint64_t size) {
  if (!has_data_at(file, at)) return "";
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(::pread(file.get(), bytes.data(), size, static_cast<off_t>(at)), 0));
  return bytes;
}

std::string chunk_in(const Fd& file, const store::Pack& pack, uint64_t chunk) {
  return read_at(file, chunk * kChunkBytes, std::min(kChunkBytes, pack.bytes - chunk * kChunkBytes));
}

bool write_at(const Fd& file, uint64_t at, std::string_view bytes) {
  return ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(at)) == std::ssize(bytes);
}

}  // namespace

uint64_t limit_in_bytes(const std::string& data_dir, uint64_t size_mb) {
  if (size_mb > 0) return size_mb * kMiB;
  struct statvfs disk{};
  const Fd cache = ensure_directory_at(AT_FDCWD, data_dir + kCache, 0700);
  check(::fstatvfs(cache.get(), &disk), "measure the cache's disk");
  return disk.f_blocks * disk.f_frsize / 4;
}

uint64_t bytes_in_cache(const std::string& data_dir, const store::Pack& pack) {
  const Fd file(
      ::open((data_dir + kCache + kLayout + "/" + pack.id).c_str(), O_RDONLY | O_NOATIME | O_CLOEXEC));
  const auto end = static_cast<off_t>(pack.bytes);
  uint64_t bytes = 0;
  for (off_t at = ::lseek(file.get(), 0, SEEK_DATA); at >= 0 && at < end;) {
    const off_t hole = ::lseek(file.get(), at, SEEK_HOLE);
    if (hole <= at) break;
    bytes += std::min(hole, end) - at;
    at = ::lseek(file.get(), hole, SEEK_DATA);
  }
  return bytes;
}

PackFiles::PackFiles(const std::string& data_dir, Counters& counters)
    : directory_(data_dir + kCache + kLayout), counters_(counters) {}

// For each use, so that there is no descriptor to keep for a pack, or to keep an evicted file's blocks.
Fd PackFiles::open(const std::string& pack_id, int flags) const {
  return Fd(::open((directory_ + "/" + pack_id).c_str(), flags | O_NOATIME | O_CLOEXEC, 0600));
}

std::string PackFiles::read_table(const store::Pack& pack) const {
  const Fd file = open(pack.id, O_RDONLY);
  const uint64_t at = in_blocks(pack.bytes);
  const uint64_t size = status_of(file).st_size;
  return size > at && size - at <= pack.stored_bytes ? read_at(file, at, size - at) : "";
}

std::string PackFiles::read_chunk(const store::Pack& pack, uint64_t chunk) const {
  return chunk_in(open(pack.id, O_RDONLY), pack, chunk);
}

bool PackFiles::has_chunk(const store::Pack& pack, uint64_t chunk) const {
  return has_data_at(open(pack.id, O_RDONLY), chunk * kChunkBytes);
}

bool PackFiles::note_use(const std::string& pack_id) const {
  std::array<timespec, 2> times{{{}, {.tv_nsec = UTIME_OMIT}}};
  ::clock_gettime(CLOCK_REALTIME, times.data());
  return ::utimensat(AT_FDCWD, (directory_ + "/" + pack_id).c_str(), times.data(), 0) == 0;
}

// Writers share the lock, and eviction has it alone, so that its count misses no write.
Fd PackFiles::lock_directory(int kind) const {
  std::error_code ignored;  // An operator may remove the cache at any time.
  std::filesystem::create_directories(directory_, ignored);
  Fd directory(::open(directory_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(directory.get(), kind) < 0) directory.reset();
  return directory;
}

bool PackFiles::reserve(uint64_t bytes) {
  for (uint64_t stored = counters_.stored_bytes; stored + bytes <= counters_.limit_bytes;) {
    if (counters_.stored_bytes.compare_exchange_weak(stored, stored + bytes)) return true;
  }
  return false;
}

bool PackFiles::write(const store::PackReader& reader, uint64_t first_chunk, std::string_view contents) {
  const store::Pack& pack = reader.pack();
  const uint64_t table_at = in_blocks(pack.bytes);
  const uint64_t table_bytes = in_blocks(reader.table().size());
  const uint64_t most = in_blocks(contents.size()) + table_bytes;
  if (most > counters_.limit_bytes) return false;
  Fd directory = lock_directory(LOCK_SH);
  if (!directory) return false;
  if (!reserve(most)) {
    ::flock(directory.get(), LOCK_EX);
    if (!reserve(most)) {
      evict_for(directory.get(), most);
      if (!reserve(most)) return false;
    }
  }
  const Fd file = open(pack.id, O_WRONLY | O_CREAT);
  const bool needs_table = contents.empty() || !has_data_at(file, table_at);
  const bool is_written = (!needs_table || write_at(file, table_at, reader.table())) &&
                          write_at(file, first_chunk * kChunkBytes, contents);
  counters_.stored_bytes -= !is_written ? most : needs_table ? 0 : table_bytes;
  note_use(pack.id);
  return is_written;
}

void PackFiles::take_stock() {
  if (const Fd directory = lock_directory(LOCK_EX)) evict_for(directory.get(), 0);
}

void PackFiles::evict_for(int directory, uint64_t bytes) {
  std::vector<std::tuple<int64_t, int64_t, uint64_t, std::string>> files;  // The last use comes first.
  uint64_t stored = 0;
  for (std::string& name : names_in(directory)) {
    const struct stat status = status_of(open(name, O_RDONLY));
    const uint64_t size = status.st_blocks * 512;
    files.emplace_back(status.st_atim.tv_sec, status.st_atim.tv_nsec, size, std::move(name));
    stored += size;
  }
  std::ranges::sort(files);
  // Some more than is needed, so that the next write doesn't have to look at every file again.
  const uint64_t limit = counters_.limit_bytes;
  const uint64_t goal = stored + bytes > limit - limit / 32 ? limit - limit / 16 : limit;
  for (const auto& [seconds, nanoseconds, size, name] : files) {
    if (stored + bytes <= goal) break;
    const Fd file = open(name, O_RDONLY);
    if (::flock(file.get(), LOCK_EX | LOCK_NB) < 0 || ::unlinkat(directory, name.c_str(), 0) < 0) continue;
    stored -= size;
    counters_.evicted_bytes += size;
  }
  counters_.stored_bytes = stored;
}

bool PackFiles::awaits_seal(const store::Pack& pack) const {
  const Fd file = open(pack.id, O_RDONLY);
  return ::lseek(file.get(), 0, SEEK_HOLE) >= static_cast<off_t>(pack.bytes) && !is_sealed(file);
}

void PackFiles::seal(const store::PackReader& reader) const {
  const Fd file = open(reader.pack().id, O_RDONLY);
  for (uint64_t chunk = 0; chunk < reader.pack().chunks(); ++chunk) {
    if (!reader.matches(chunk, chunk_in(file, reader.pack(), chunk))) return;
  }
  const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {}}};
  if (::fsync(file.get()) == 0) ::futimens(file.get(), times.data());
}

Fd PackFiles::open_sealed(const store::Pack& pack) const {
  Fd file = open(pack.id, O_RDONLY);
  if (!is_sealed(file) || ::flock(file.get(), LOCK_SH | LOCK_NB) < 0) file.reset();
  return file;
}

}  // namespace dsec::cache
