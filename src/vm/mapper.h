#pragma once

#include <cstdint>

// QEMU takes each block of memory from one file, and a guest's blocks are made of many. So it is given a
// stand-in, and dsec-mapper.so, loaded into it, maps what that file lists in its place.
//
// QEMU never holds the real files open for writing. When it discards a page that the guest has freed, it
// punches its hole in the stand-in.
namespace dsec::vm {

struct MapHeader {
  static constexpr uint64_t kMagic = 0x7370616d'63657364;  // "dsecmaps"

  uint64_t magic = kMagic;
  uint64_t pieces = 0;
  uint64_t address = 0;  // Of a writable block. The mapper fills it in.
};

// They follow the header, later ones over earlier ones. The rest of the block is zeros.
struct MapPiece {
  int64_t fd = -1;
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t bytes = 0;
  uint64_t is_copied = 0;  // And not mapped.
};

}  // namespace dsec::vm
