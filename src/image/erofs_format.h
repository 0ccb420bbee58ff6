#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

// The part of EROFS's on-disk format that layers use. Linux 6.1 reads all of it.
namespace dsec::image::erofs {

static_assert(std::endian::native == std::endian::little, "the structs below are written as they are");

inline constexpr uint8_t kBlockBits = 12;
inline constexpr uint64_t kBlock = 1 << kBlockBits;
inline constexpr uint8_t kChunkBits = 20;
inline constexpr uint64_t kChunk = 1 << kChunkBits;
inline constexpr uint64_t kSlot = 32;  // An inode's number, or nid, is its offset in slots.
inline constexpr uint64_t kSuperBlockAt = 1024;

constexpr uint64_t count_of(uint64_t unit, uint64_t bytes) { return (bytes + unit - 1) / unit; }
constexpr uint64_t round_up(uint64_t bytes, uint64_t unit) { return count_of(unit, bytes) * unit; }

struct SuperBlock {
  static constexpr uint32_t kMagic = 0xe0f5e1e2;
  static constexpr uint32_t kChunkedFiles = 0x4;
  static constexpr uint32_t kDeviceTable = 0x8;
  static constexpr uint32_t kHasMtimes = 0x2;

  uint32_t magic = kMagic;
  uint32_t checksum = 0;
  uint32_t compatible_features = kHasMtimes;
  uint8_t block_bits = kBlockBits;
  uint8_t extra_slots = 0;
  uint16_t root_nid = 0;
  uint64_t inodes = 0;
  uint64_t build_time = 0;
  uint32_t build_time_nanoseconds = 0;
  uint32_t blocks = 0;  // Of the metadata alone.
  uint32_t first_inode_block = 0;
  uint32_t first_xattr_block = 0;
  char uuid[16]{};
  char volume_name[16]{};
  uint32_t required_features = kChunkedFiles;
  uint16_t compression = 0;
  uint16_t devices = 0;
  uint16_t device_table_slot = 0;  // In units of sizeof(Device).
  char reserved[38]{};
};

struct Device {
  char tag[64]{};  // We put the blob's SHA-256 here, in hex.
  uint32_t blocks = 0;
  uint32_t mapped_blkaddr = 0;  // Where it starts when metadata and blobs are joined into one device.
  char reserved[56]{};
};

enum class Layout : uint8_t { blocks = 0, inlined = 2, chunks = 4 };

// The extended form. After it come its xattrs, then its inlined contents or its chunks.
struct Inode {
  static constexpr uint16_t kExtended = 1;
  static constexpr uint32_t kChunkFormat = 0x20 | (kChunkBits - kBlockBits);  // 0x20: with device ids.
  static constexpr uint32_t kImplied = 1U << 31;

  uint16_t format = 0;  // kExtended | layout << 1
  uint16_t xattr_words = 0;
  uint16_t mode = 0;
  uint16_t reserved = 0;
  uint64_t size = 0;
  uint32_t where = 0;   // The first block, a device number or kChunkFormat.
  uint32_t serial = 0;  // The kernel ignores it, so its top bit can hold our kImplied.
  uint32_t uid = 0;
  uint32_t gid = 0;
  int64_t mtime_seconds = 0;
  uint32_t mtime_nanoseconds = 0;
  uint32_t links = 0;
  char reserved2[16]{};
};

struct Chunk {
  static constexpr uint32_t kHole = 0xffffffff;

  uint16_t reserved = 0;
  uint16_t device = 0;  // Counts from 1 in the device table.
  uint32_t block = kHole;
};

// Each block of a directory has these, then their names. The names are sorted across all blocks.
struct [[gnu::packed]] Dirent {
  uint64_t nid = 0;
  uint16_t name_at = 0;
  uint8_t type = 0;
  uint8_t reserved = 0;
};

// An inode's xattrs are a header of zeros, which counts as one word, then these. Each is followed by
// the name without its prefix and the value, padded to a word.
struct Xattr {
  uint8_t name_size = 0;
  uint8_t prefix = 0;
  uint16_t value_size = 0;
};
inline constexpr uint64_t kXattrHeader = 12;
inline constexpr uint64_t kXattrWord = 4;

// By Xattr::prefix. The empty ones are unused.
inline constexpr std::string_view kXattrPrefixes[] = {
    "", "user.", "system.posix_acl_access", "system.posix_acl_default", "trusted.", "", "security."};

// 0 for a name that EROFS can't hold.
constexpr uint8_t xattr_prefix_of(std::string_view name) {
  for (size_t index = 0; index < std::size(kXattrPrefixes); ++index) {
    const std::string_view prefix = kXattrPrefixes[index];
    if (!prefix.empty() && name.starts_with(prefix) && prefix.ends_with('.') == (name != prefix))
      return index;
  }
  return 0;
}

// What overlayfs reads.
inline constexpr std::string_view kOverlayXattrs = "trusted.overlay.";
inline constexpr std::string_view kOpaqueXattr = "trusted.overlay.opaque";
inline constexpr std::string_view kOriginXattr = "trusted.overlay.origin";

static_assert(sizeof(SuperBlock) == 128 && sizeof(Device) == 128 && sizeof(Inode) == 64 &&
              sizeof(Chunk) == 8 && sizeof(Dirent) == 12 && sizeof(Xattr) == 4);

}  // namespace dsec::image::erofs
