#include "vm/mapper.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace dsec::vm {
namespace {

void* real_mmap(void* address, size_t length, int protection, int flags, int fd, off_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(::syscall(SYS_mmap, address, length, protection, flags, fd, offset));
}

bool read_at(int fd, void* into, uint64_t bytes, uint64_t from) {
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t count =
        ::pread(fd, static_cast<char*>(into) + done, bytes - done, static_cast<off_t>(from + done));
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

constexpr int kPrivate = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;

bool place(char* block, size_t length, int protection, const MapPiece& piece) {
  if (piece.to > length || piece.bytes > length - piece.to) return false;
  const int fd = static_cast<int>(piece.fd);
  if (piece.is_copied != 0) return read_at(fd, block + piece.to, piece.bytes, piece.from);
  return real_mmap(block + piece.to, piece.bytes, protection, kPrivate, fd, static_cast<off_t>(piece.from)) !=
         MAP_FAILED;
}

bool assemble(char* block, size_t length, int protection, int stand_in, MapHeader header) {
  if (real_mmap(block, length, protection, kPrivate | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) return false;
  std::array<MapPiece, 256> pieces;
  for (uint64_t first = 0; first < header.pieces; first += pieces.size()) {
    const size_t count = std::min<uint64_t>(pieces.size(), header.pieces - first);
    if (!read_at(stand_in, pieces.data(), count * sizeof(MapPiece), sizeof header + first * sizeof(MapPiece)))
      return false;
    for (size_t index = 0; index < count; ++index) {
      if (!place(block, length, protection, pieces[index])) return false;
    }
  }
  header.address = reinterpret_cast<uintptr_t>(block);
  return (protection & PROT_WRITE) == 0 || ::pwrite(stand_in, &header, sizeof header, 0) == sizeof header;
}

}  // namespace
}  // namespace dsec::vm

// QEMU reserves a block's addresses first, and then maps its file over them.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* mmap64(void* address, size_t length, int protection, int flags, int fd, off_t offset) {
  using namespace dsec::vm;
  MapHeader header{.magic = 0};
  if (fd >= 0 && (flags & MAP_FIXED) != 0) read_at(fd, &header, sizeof header, 0);
  if (header.magic != MapHeader::kMagic) return real_mmap(address, length, protection, flags, fd, offset);
  return assemble(static_cast<char*>(address), length, protection, fd, header) ? address : MAP_FAILED;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* mmap(void* address, size_t length, int protection, int flags, int fd, off_t offset) {
  return mmap64(address, length, protection, flags, fd, offset);
}
