#include "cache/file_system.h"

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include <algorithm>
#include <thread>

#include "base/files.h"
#include "base/process.h"
#include "cache/launch.h"

namespace dsec::cache {
namespace {

using store::kChunkBytes;

constexpr double kForever = 1e9;
constexpr std::chrono::milliseconds kBetweenGuestsTries(500);
constexpr std::chrono::hours kGuestsLongestWait(1);

// Objects by the numbers that the kernel knows them by.
template <typename Object>
class Numbered {
 public:
  uint64_t add(Object object) {
    const std::lock_guard lock(mutex_);
    objects_.emplace(++last_, std::move(object));
    return last_;
  }
  Object get(uint64_t number) {
    const std::lock_guard lock(mutex_);
    return objects_.at(number);
  }
  void remove(uint64_t number) {
    const std::lock_guard lock(mutex_);
    objects_.erase(number);
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, Object> objects_;
  uint64_t last_ = FUSE_ROOT_ID;
};

struct OpenFile {
  Loader::Pack pack;
  bool is_for_guest;  // The flag itself doesn't last: QEMU sets its own.
};

struct State {
  Loader& loader;
  Numbered<store::Pack> inodes;  // One for each look-up.
  Numbered<OpenFile> files;
};

State& state_of(fuse_req_t request) { return *static_cast<State*>(::fuse_req_userdata(request)); }

struct stat status_of(fuse_req_t request, fuse_ino_t inode) {
  struct stat status{};
  status.st_ino = inode;
  status.st_nlink = 1;
  status.st_mode = inode == FUSE_ROOT_ID ? S_IFDIR | 0500 : S_IFREG | 0400;
  if (inode != FUSE_ROOT_ID) status.st_size = static_cast<off_t>(state_of(request).inodes.get(inode).bytes);
  return status;
}

void init(void*, fuse_conn_info* connection) {
  // A loop device's reads are background requests, and those that wait for the store must not block others.
  connection->max_background = connection->congestion_threshold = UINT16_MAX;
}

void lookup(fuse_req_t request, fuse_ino_t, const char* name) {
  const auto pack = pack_named(name);
  if (!pack) return void(::fuse_reply_err(request, ENOENT));
  const fuse_ino_t inode = state_of(request).inodes.add(*pack);
  const fuse_entry_param entry{
      .ino = inode, .attr = status_of(request, inode), .attr_timeout = kForever, .entry_timeout = kForever};
  ::fuse_reply_entry(request, &entry);
}

void forget(fuse_req_t request, fuse_ino_t inode, uint64_t) {
  state_of(request).inodes.remove(inode);
  ::fuse_reply_none(request);
}

void getattr(fuse_req_t request, fuse_ino_t inode, fuse_file_info*) {
  const struct stat status = status_of(request, inode);
  ::fuse_reply_attr(request, &status, kForever);
}

void open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
  State& state = state_of(request);
  const bool is_for_guest = (file->flags & kForGuest) != 0;
  const Loader::Pack pack = state.loader.open(state.inodes.get(inode));
  if ((file->flags & kAsDisk) != 0) pack->note_is_disk();
  file->fh = state.files.add({pack, is_for_guest});
  file->direct_io = !is_for_guest;  // Otherwise EROFS has the page cache.
  file->keep_cache = 1;
  if (::fuse_reply_open(request, file) < 0) state.files.remove(file->fh);
}

void release(fuse_req_t request, fuse_ino_t, fuse_file_info* file) {
  state_of(request).files.remove(file->fh);
  ::fuse_reply_err(request, 0);
}

void reply_with(fuse_req_t request, const std::vector<Chunk>& chunks, uint64_t skipped, uint64_t size) {
  if (chunks.empty()) return void(::fuse_reply_err(request, EIO));
  std::vector<iovec> pieces;
  for (auto chunk = chunks.begin(); size > 0; ++chunk, skipped = 0) {
    const std::string_view piece = std::string_view(**chunk).substr(skipped, size);
    pieces.push_back({const_cast<char*>(piece.data()), piece.size()});
    size -= piece.size();
  }
  ::fuse_reply_iov(request, pieces.data(), static_cast<int>(pieces.size()));
}

// A read ahead outlives its reader.
bool still_waits(pid_t reader) {
  return exists_at(AT_FDCWD, "/proc/" + std::to_string(reader)) && !is_being_killed(reader);
}

// QEMU dies of a page that can't be had, so a guest's read is tried again.
void read_until(Clock::time_point deadline, fuse_req_t request, const Loader::Pack& pack, uint64_t at,
                uint64_t size) {
  const pid_t reader = ::fuse_req_ctx(request)->pid;
  const auto answer = [=](const std::vector<Chunk>& chunks) {
    if (!chunks.empty() || Clock::now() > deadline || !still_waits(reader))
      return reply_with(request, chunks, at % kChunkBytes, size);
    std::thread([=] {
      std::this_thread::sleep_for(kBetweenGuestsTries);
      read_until(deadline, request, pack, at, size);
    }).detach();
  };
  state_of(request).loader.read(pack, {at / kChunkBytes, (at + size - 1) / kChunkBytes + 1}, reader, answer);
}

void read(fuse_req_t request, fuse_ino_t, size_t wanted, off_t offset, fuse_file_info* file) {
  const auto [pack, is_for_guest] = state_of(request).files.get(file->fh);
  const uint64_t at = std::min<uint64_t>(offset, pack->pack().bytes);
  const uint64_t size = std::min<uint64_t>(wanted, pack->pack().bytes - at);
  if (size == 0) return void(::fuse_reply_buf(request, nullptr, 0));
  read_until(is_for_guest ? Clock::now() + kGuestsLongestWait : Clock::time_point(), request, pack, at, size);
}

// Not libfuse's loop, which cancels its threads at the end.
void take_requests(fuse_session* session) {
  fuse_buf buffer{};
  while (::fuse_session_exited(session) == 0) {
    const int size = ::fuse_session_receive_buf(session, &buffer);
    if (size > 0) ::fuse_session_process_buf(session, &buffer);
    if (size <= 0 && size != -EINTR) break;
  }
}

}  // namespace

void serve_packs(Loader& loader) {
  State state{loader};
  const fuse_lowlevel_ops operations{.init = init,
                                     .lookup = lookup,
                                     .forget = forget,
                                     .getattr = getattr,
                                     .open = open,
                                     .read = read,
                                     .release = release};
  const std::vector<std::string> words{"dsec-cache"};
  std::vector<char*> pointers = pointers_to(words);
  fuse_args arguments = FUSE_ARGS_INIT(1, pointers.data());
  // Never destroyed, since fetches that are under way may still answer.
  fuse_session* const session = ::fuse_session_new(&arguments, &operations, sizeof operations, &state);
  if (session == nullptr ||
      ::fuse_session_mount(session, ("/dev/fd/" + std::to_string(kFuseFd)).c_str()) != 0) {
    throw Error(Code::internal, "libfuse refuses the node's mount");
  }
  std::vector<std::jthread> threads(std::clamp(std::thread::hardware_concurrency(), 4U, 32U));
  for (std::jthread& thread : threads) thread = std::jthread(take_requests, session);
}

}  // namespace dsec::cache
