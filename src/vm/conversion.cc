#include "vm/conversion.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "vm/tool.h"

namespace dsec::vm {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kSectorBytes = 512;
constexpr std::string_view kQcowMagic = "QFI\xfb";

struct Foreign {
  size_t at;
  std::string_view magic;
  const char* name;
  bool is_disk;
};

// As a raw disk each would only fail to boot.
constexpr auto kForeignFormats = std::to_array<Foreign>({{0, "KDMV", "VMDK", true},
                                                         {0, "# Disk DescriptorFile", "VMDK", true},
                                                         {0, "vhdxfile", "VHDX", true},
                                                         {0, "conectix", "VHD", true},
                                                         {0, "QED\0"sv, "QED", true},
                                                         {0, "WithoutFreeSpace", "Parallels", true},
                                                         {0, "WithouFreSpacExt", "Parallels", true},
                                                         {64, "\x7f\x10\xda\xbe", "VDI", true},
                                                         {0, "\x1f\x8b\x08", "gzip", false},
                                                         {0, "\xfd\x37zXZ", "xz", false},
                                                         {0, "\x28\xb5\x2f\xfd", "zstd", false},
                                                         {0, "BZh", "bzip2", false},
                                                         {0, "PK\x03\x04", "zip", false},
                                                         {257, "ustar", "tar", false}});

Error damaged_disk(const std::string& what) { return {Code::invalid_image, "the disk is damaged: " + what}; }

// A file's first two sectors.
class Head {
 public:
  explicit Head(int file) { read_full_at(file, bytes_, 0); }

  bool has(std::string_view text, size_t at = 0) const { return bytes_.compare(at, text.size(), text) == 0; }
  uint64_t big(size_t at, size_t size) const {
    uint64_t number = 0;
    for (const unsigned char byte : bytes_.substr(at, size)) number = number << 8 | byte;
    return number;
  }
  uint64_t little(size_t at, size_t size) const {
    return __builtin_bswap64(big(at, size)) >> (64 - 8 * size);
  }

 private:
  std::string bytes_ = std::string(2 * kSectorBytes, '\0');
};

// Nothing else in a raw file shows that a download was cut short.
void require_whole_partitions(const Head& head, uint64_t bytes) {
  uint64_t sectors = 0;
  if (head.has("EFI PART", kSectorBytes)) {
    sectors = head.little(kSectorBytes + 32, 8) + 1;  // The second copy of the table.
  } else if (head.has("\x55\xaa", 510)) {
    for (size_t entry = 446; entry < 510; entry += 16) {
      if ((head.little(entry, 1) & 0x7f) != 0) return;  // That is boot code, and no table.
      if (head.little(entry + 4, 1) != 0)
        sectors = std::max(sectors, head.little(entry + 8, 4) + head.little(entry + 12, 4));
    }
  }
  if (sectors > bytes / kSectorBytes) {
    throw damaged_disk(fmt::format("it is cut short, with {} sectors where its partition table needs {}",
                                   bytes / kSectorBytes, sectors));
  }
}

uint64_t measure_raw(int file, const Head& head) {
  for (const Foreign& format : kForeignFormats) {
    if (!head.has(format.magic, format.at)) continue;
    throw Error(
        Code::invalid_image,
        fmt::format("that is a {} file, and a disk must be qcow2 or raw; {}", format.name,
                    format.is_disk ? "use `qemu-img convert -O qcow2`"
                                   : "unpack it first, or import it as no disk if it is an exported image"));
  }
  const uint64_t bytes = check(::lseek(file, 0, SEEK_END), "size a disk");
  if (bytes % kSectorBytes != 0 && !head.has("\x55\xaa", 510)) {
    throw Error(
        Code::invalid_image,
        fmt::format(
            "that is no disk: it is not qcow2, has no boot sector, and its {} bytes are no whole sectors",
            bytes));
  }
  require_whole_partitions(head, bytes);
  return (bytes + kSectorBytes - 1) / kSectorBytes * kSectorBytes;
}

}  // namespace

// The offsets are those of docs/interop/qcow2 in QEMU.
void require_self_contained(int qcow2, bool is_given_backing) {
  const Head head(qcow2);
  const uint64_t version = head.big(4, 4);
  if (!head.has(kQcowMagic) || (version != 2 && version != 3))
    throw damaged_disk("its header is not that of qcow2, version 2 or 3");
  const auto refusal = [](const std::string& what) {
    return Error(Code::invalid_image,
                 "the disk " + what + "; make one that stands alone with `qemu-img convert -O qcow2`");
  };
  if (const uint64_t at = head.big(8, 8); at != 0 && !is_given_backing) {
    std::string name(std::min<uint64_t>(head.big(16, 4), 1023), '\0');
    name.resize(read_full_at(qcow2, name, at % INT32_MAX));
    throw refusal("names the backing file " + quote(name));
  }
  if (head.big(32, 4) != 0) throw refusal("is encrypted");
  const uint64_t features = version == 3 ? head.big(72, 8) : 0;
  if ((features & 4) != 0) throw refusal("names an external data file");
  if ((features & 2) != 0) throw damaged_disk("QEMU has marked it as corrupt");
}

uint64_t convert_disk(int source, int target, const std::vector<int>& cgroup_entrances) {
  const auto run = [&](std::vector<std::string> words) {
    words.insert(words.begin(), kImageTool);
    Outcome outcome =
        run_tool({.arguments = words, .inherited = {source, target}, .cgroup_entrances = cgroup_entrances});
    for (const std::string& name : {path_of_fd(source), path_of_fd(target)}) {
      if (const size_t at = outcome.complaint.find(name); at != std::string::npos)
        outcome.complaint.replace(at, name.size(), "the disk");
    }
    return outcome;
  };
  const Head head(source);
  const bool is_qcow2 = head.has(kQcowMagic);
  if (is_qcow2) require_self_contained(source);
  const uint64_t bytes = is_qcow2 ? head.big(24, 8) / kSectorBytes * kSectorBytes : measure_raw(source, head);
  if (bytes == 0) throw Error(Code::invalid_image, "the disk is empty");
  if (bytes > kLargestDiskBytes)
    throw Error(Code::limit_exceeded, fmt::format("a disk has at most {} GiB", kLargestDiskBytes / kGiB));

  if (is_qcow2) {
    constexpr int kOnlyLeaks = 3;
    const Outcome checked = run({"check", "-q", "-f", "qcow2", path_of_fd(source)});
    if (checked.status < 0) throw Error(Code::internal, "qemu-img was killed");
    if (checked.status != 0 && checked.status != kOnlyLeaks)
      throw damaged_disk("`qemu-img check` says " + quote(checked.complaint));
  }
  const Outcome converted = run(
      {"convert", "-f", is_qcow2 ? "qcow2" : "raw", "-O", "qcow2", path_of_fd(source), path_of_fd(target)});
  if (converted.status == 0) return bytes;
  if (converted.complaint.ends_with(std::strerror(ENOSPC))) throw system_error("convert the disk", ENOSPC);
  if (is_qcow2 && converted.complaint.find("error while reading") != std::string::npos)
    throw damaged_disk("`qemu-img convert` says " + quote(converted.complaint));
  throw Error(Code::internal,
              fmt::format("qemu-img ended with status {}: {}", converted.status, quote(converted.complaint)));
}

}  // namespace dsec::vm
