#include "vm/state_file.h"

#include <isa-l/crc.h>
#include <unistd.h>

#include <algorithm>

namespace dsec::vm {
namespace {

struct StateHeader {
  static constexpr uint64_t kMagic = 0x70616e73'63657364;  // "dsecsnap"
  static constexpr uint32_t kVersion = 1;

  uint64_t magic = kMagic;
  uint32_t version = kVersion;
  uint32_t checksum = 0;  // Of the description.
  uint64_t description_at = 0;
  uint64_t description_bytes = 0;
};

uint32_t add_to_checksum(uint32_t checksum, std::string_view bytes) {
  return ::crc32_gzip_refl(checksum, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

void read_exactly(int file, std::span<char> into, uint64_t at) {
  if (read_full_at(file, into, at) < into.size()) throw damaged_snapshot("it is cut short");
}

}  // namespace

Error damaged_snapshot(const std::string& what) {
  return {Code::unreadable_data, "its snapshot is damaged: " + what};
}

StateFile::StateFile(Fd file, uint64_t size) : file_(std::move(file)) {
  StateHeader header;
  read_exactly(fd(), {reinterpret_cast<char*>(&header), sizeof header}, 0);
  if (header.magic != StateHeader::kMagic || header.version != StateHeader::kVersion)
    throw damaged_snapshot("its header is wrong, or from a newer dsec");
  if (header.description_at > size || header.description_bytes != size - header.description_at)
    throw damaged_snapshot("it has the wrong size");
  if (header.description_bytes > kMostDeviceBytes + 128 * kMiB)
    throw damaged_snapshot("its devices are too large");
  std::string text(header.description_bytes, '\0');
  read_exactly(fd(), text, header.description_at);
  if (add_to_checksum(0, text) != header.checksum) throw damaged_snapshot("its devices fail their checksum");
  description_ = wire::decode<Description>(text);
  // Anyone can make an image, and this goes into QEMU's arguments.
  if (description_.machine.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string::npos)
    throw damaged_snapshot("it names no machine");
}

void StateFile::check_pages() const {
  uint64_t end = kFirstPageAt;
  for (const trunk::Extent& run : description_.runs) end += run.bytes;
  uint32_t checksum = 0;
  std::string buffer(256 * kKiB, '\0');
  for (uint64_t at = kFirstPageAt; at < end; at += buffer.size()) {
    buffer.resize(std::min(buffer.size(), end - at));
    read_exactly(fd(), buffer, at);
    checksum = add_to_checksum(checksum, buffer);
  }
  if (checksum != description_.pages_checksum) throw damaged_snapshot("its memory fails its checksum");
}

StateWriter::StateWriter(int file) : file_(file) {
  check(::lseek(file_, static_cast<off_t>(end_), SEEK_SET), "seek in a snapshot");
}

void StateWriter::add(uint64_t offset, std::string_view pages) {
  if (runs_.empty() || runs_.back().offset + runs_.back().bytes != offset) runs_.push_back({offset});
  runs_.back().bytes += pages.size();
  end_ += pages.size();
  checksum_ = add_to_checksum(checksum_, pages);
  write_all(file_, pages);
}

void StateWriter::finish(Description description) {
  description.runs = std::move(runs_);
  description.pages_checksum = checksum_;
  const std::string text = wire::encode(std::move(description));
  write_all(file_, text);
  const StateHeader header{
      .checksum = add_to_checksum(0, text), .description_at = end_, .description_bytes = text.size()};
  check(::pwrite(file_, &header, sizeof header, 0), "write");
}

}  // namespace dsec::vm
