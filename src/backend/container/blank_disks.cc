#include "backend/container/blank_disks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/spawn_helper.h"
#include "base/units.h"

namespace dsec::backend {
namespace {

constexpr size_t kMostKeptSizes = 32;
constexpr uint64_t kInodeBytes = 256;

// No journal and no backups, since a container doesn't survive a crash of the host.
constexpr const char* kFeatures =
    "none,64bit,dir_index,dir_nlink,ext_attr,extent,extra_isize,filetype,flex_bg,huge_file,large_file,"
    "metadata_csum,sparse_super,sparse_super2";

// So that small files don't run out of inodes before they run out of room.
uint64_t inodes_for(uint64_t room) { return room / kDiskBlockBytes; }

uint64_t size_for(uint64_t room) {
  const uint64_t bitmaps = room / 8192 + 64 * kKiB;
  const uint64_t kernels_reserve = std::min<uint64_t>(room / 50, 16 * kMiB);
  const uint64_t size = room + inodes_for(room) * kInodeBytes + bitmaps + kernels_reserve;
  return size - size % kDiskBlockBytes;
}

void run_mke2fs(int file, uint64_t room) {
  const pid_t pid = spawn_helper(
      {find_mke2fs(), "-qF", "-Tdefault", "-m0", "-b" + std::to_string(kDiskBlockBytes),
       "-I" + std::to_string(kInodeBytes), "-N" + std::to_string(inodes_for(room)), "-O", kFeatures,
       "-G64",  // Fewer groups to a cluster make more blocks to copy, and more make the first mkdir slow.
       "-Elazy_itable_init=1,num_backup_sb=0,nodiscard", path_of_fd(kFirstHelperFd)},
      {"MKE2FS_CONFIG=/dev/null"}, {file});
  int status = 0;
  check(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "wait for mke2fs");
  if (status != 0) throw Error(Code::internal, "mke2fs failed; see the node's log");
}

}  // namespace

std::string find_mke2fs() {
  for (const char* path : {"/usr/sbin/mke2fs", "/sbin/mke2fs", "/usr/bin/mke2fs"}) {
    if (exists_at(AT_FDCWD, path)) return path;
  }
  throw Error(Code::missing_feature, "a disk limit or a microVM needs mke2fs, of the package e2fsprogs");
}

std::shared_ptr<const BlankDisks::Blocks> BlankDisks::blocks_for(uint64_t room) {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_room_.find(room); found != by_room_.end()) return found->second;

  const Fd file(check(::memfd_create("blank-disk", MFD_CLOEXEC), "make a file for mke2fs"));
  check(::ftruncate(file.get(), static_cast<off_t>(size_for(room))), "size a blank disk");
  run_mke2fs(file.get(), room);
  Blocks blocks;
  std::string block(kDiskBlockBytes, '\0');
  for (off_t offset = 0; (offset = ::lseek(file.get(), offset, SEEK_DATA)) >= 0; offset += kDiskBlockBytes) {
    read_full(file.get(), block);
    if (block.find_first_not_of('\0') != std::string::npos) blocks.emplace(offset, block);
  }
  if (by_room_.size() == kMostKeptSizes) by_room_.clear();
  return by_room_[room] = std::make_shared<Blocks>(std::move(blocks));
}

void BlankDisks::write(int file, uint64_t room) {
  const auto blocks = blocks_for(room);
  check(::ftruncate(file, static_cast<off_t>(size_for(room))), "size the sandbox's disk");
  for (const auto& [offset, block] : *blocks) {
    check(::lseek(file, static_cast<off_t>(offset), SEEK_SET), "seek in the sandbox's disk");
    write_all(file, block);
  }
}

}  // namespace dsec::backend
