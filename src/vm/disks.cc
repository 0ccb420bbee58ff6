#include "vm/disks.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "tree/holes.h"

namespace dsec::vm {
namespace {

constexpr uint32_t kClusterBits = 16;
constexpr uint64_t kCluster = 1 << kClusterBits;

struct stat status_at(int directory, const std::string& file) {
  struct stat status{};
  check(::fstatat(directory, file.c_str(), &status, 0), "look at " + file);
  return status;
}

// Most of it is zeros, and stays a hole.
void write_sparsely(int file, std::string_view bytes) {
  constexpr size_t kBlock = 4096;
  check(::ftruncate(file, std::ssize(bytes)), "make a disk");
  for (size_t at = 0; at < bytes.size(); at += kBlock) {
    const std::string_view block = bytes.substr(at, kBlock);
    if (!tree::all_zeros(block))
      check(::pwrite(file, block.data(), block.size(), static_cast<off_t>(at)), "make a disk");
  }
}

}  // namespace

bool is_shared(int directory, const std::string& file) {
  return status_at(directory, file).st_uid != ::getuid();
}

// Its clusters: the header, the table of reference counts, their one block, and the top table of the map.
std::string make_empty_qcow2(uint64_t disk_bytes) {
  constexpr uint64_t kCoveredByEntry = kCluster / sizeof(uint64_t) * kCluster;
  const uint64_t entries = (disk_bytes + kCoveredByEntry - 1) / kCoveredByEntry;
  const uint64_t clusters = 3 + (entries * sizeof(uint64_t) + kCluster - 1) / kCluster;
  std::string file(clusters * kCluster, '\0');
  const auto put = [&](uint64_t at, size_t size, uint64_t number) {
    const uint64_t big = htobe64(number);
    std::memcpy(&file[at], reinterpret_cast<const char*>(&big) + sizeof big - size, size);
  };
  put(0, 4, 0x514649fb);
  put(4, 4, 3);
  put(20, 4, kClusterBits);
  put(24, 8, disk_bytes);
  put(36, 4, entries);
  put(40, 8, 3 * kCluster);
  put(48, 8, kCluster);
  put(56, 4, 1);     // Clusters in the table of counts.
  put(96, 4, 4);     // A count has 2^4 bits.
  put(100, 4, 104);  // The header's length.
  put(kCluster, 8, 2 * kCluster);
  for (uint64_t cluster = 0; cluster < clusters; ++cluster) put(2 * kCluster + 2 * cluster, 2, 1);
  return file;
}

size_t Disk::layers() const {
  size_t count = 0;
  while (exists_at(directory_, layer(count))) ++count;
  return count;
}

std::vector<Fd> Disk::open() const {
  size_t top = std::max<size_t>(layers(), 1) - 1;
  if (top == 0 || is_shared(directory_, layer(top))) {
    const std::string name = layer(++top);
    const Fd made = open_at(directory_, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    const OnFailure undo([&] { ::unlinkat(directory_, name.c_str(), 0); });
    write_sparsely(made.get(), make_empty_qcow2(status_at(directory_, layer(0)).st_size));
  }
  std::vector<Fd> files;
  for (size_t index = 0; index <= top; ++index)
    files.push_back(open_at(directory_, layer(index), index == top ? O_RDWR : O_RDONLY));
  // Or all that the guest writes would be cached twice. Some file systems refuse.
  ::fcntl(files.back().get(), F_SETFL, O_DIRECT);
  return files;
}

uint64_t Disk::length() const {
  uint64_t bytes = 0;
  for (size_t index = layers(); index-- > 0;) bytes += status_at(directory_, layer(index)).st_size;
  return bytes;
}

uint64_t Disk::taken_bytes() const {
  uint64_t bytes = 0;
  for (size_t index = layers(); index-- > 0;) bytes += status_at(directory_, layer(index)).st_blocks * 512;
  return bytes;
}

void Disk::drop_middle_layers() const {
  const size_t top = layers() - 1;
  check(::renameat(directory_, layer(top).c_str(), directory_, layer(1).c_str()), "shorten a disk's chain");
  for (size_t index = 2; index < top; ++index) ::unlinkat(directory_, layer(index).c_str(), 0);
}

}  // namespace dsec::vm
