#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/units.h"
#include "trunk/messages.h"

// A guest at one moment: pages of its memory, and its devices as QEMU saved them.
//
// The file is a page of header, with the format's version; the pages, run by run; and a Description.
namespace dsec::vm {

inline constexpr uint64_t kPage = 4 * kKiB;
inline constexpr uint64_t kMostDeviceBytes = 384 * kMiB;

struct Description {
  std::string machine;  // With its version, so that a newer QEMU makes the same one.
  std::string devices;
  std::vector<trunk::Extent> runs;   // In order.
  std::vector<uint64_t> disk_bytes;  // Of each disk's files, added up.
  uint32_t pages_checksum = 0;
  bool has_hushed_agent = false;  // Of a full VM. It waits to be woken.

  auto fields() { return std::tie(machine, devices, runs, disk_bytes, pages_checksum, has_hushed_agent); }
};

// Throws Code::unreadable_data if the file is damaged, or from a newer dsec.
class StateFile {
 public:
  StateFile(Fd file, uint64_t size);
  void check_pages() const;
  void forget_devices() { std::string().swap(description_.devices); }
  std::string stamp() const { return stamp_of(fd(), ""); }

  int fd() const { return file_.get(); }
  const Description& description() const { return description_; }
  static constexpr uint64_t kFirstPageAt = kPage;

 private:
  Fd file_;
  Description description_;
};

class StateWriter {
 public:
  explicit StateWriter(int file);
  void add(uint64_t offset, std::string_view pages);  // In order.
  void finish(Description description);               // It needs no runs or checksum.

 private:
  int file_;
  std::vector<trunk::Extent> runs_;
  uint64_t end_ = StateFile::kFirstPageAt;
  uint32_t checksum_ = 0;
};

Error damaged_snapshot(const std::string& what);

}  // namespace dsec::vm
