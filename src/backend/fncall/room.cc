#include "backend/fncall/room.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "backend/container/root_fs.h"
#include "backend/container/size_files.h"
#include "base/files.h"
#include "base/fs_context.h"
#include "base/on_failure.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr std::chrono::seconds kRoomPatience(120);

void give_to(const Account& account, int fd) {
  check(::fchown(fd, kFirstHostId + account.uid, kFirstHostId + account.gid), "hand a file to the program");
}

// It starts empty, whatever the image has there.
void make_work_directory(int disk, const Account& account) {
  const Fd upper = ensure_directory_at(disk, kUpperDirectory, 0755);
  const Fd work = ensure_directory_at(upper.get(), std::string(".") + spawner::kWorkDirectory, 0755);
  check(::fsetxattr(work.get(), "trusted.overlay.opaque", "y", 1, 0), "make the work directory");
  give_to(account, work.get());
}

// Before Linux 6.15, overlayfs takes no layer from a mount that is attached nowhere. So for a moment the disk
// lies among the layers, in the working directory.
Fd mount_root_on(int disk, const std::string& lowerdir) {
  const std::string place = std::string(kLanePrefix) + random_hex(8);
  const auto detach = [&] {
    ::umount2(place.c_str(), MNT_DETACH);
    ::rmdir(place.c_str());
  };
  check(::mkdir(place.c_str(), 0700), "make a mount point");
  const OnFailure undo(detach);
  check(::move_mount(disk, "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "attach the call's disk");
  Fd root = mount_root(lowerdir, disk);
  detach();
  return root;
}

// A program may open it again as /dev/stdout, which takes its owner's rights.
Fd make_output(const Account& account, std::vector<Fd>& programs_own) {
  Pipe pipe = make_pipe();
  give_to(account, pipe.write.get());
  set_nonblocking(pipe.read.get(), true);
  programs_own.push_back(std::move(pipe.write));
  return std::move(pipe.read);
}

}  // namespace

spawner::Program LaneSite::spell_out(Program program) const {
  program.env.emplace("HOME", account.home.substr(0, 4095));
  spawner::Program spelled{.argv = std::move(program.argv)};
  for (const auto& [name, value] : program.env) spelled.env.push_back(name + "=" + value);
  return spelled;
}

Room::Room(const LaneSite& lane_site, RoomGroup& room_group)
    : site(lane_site),
      group(room_group),
      disk(FsContext("tmpfs").mount(0)),
      dev(mount_dev(site.host_memory_bytes)),
      input(check(::memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a file for stdin")),
      meminfo_(open_at(dev.get(), spawner::kMeminfo.name_in_dev, O_WRONLY | O_CREAT | O_EXCL, 0444)) {
  make_work_directory(disk.get(), site.account);
  root = mount_root_on(disk.get(), site.lowerdir);
  programs_own.push_back(duplicate(input.get()));
  output = make_output(site.account, programs_own);
  error_output = make_output(site.account, programs_own);
}

std::vector<int> Room::programs_fds() const {
  std::vector<int> fds;
  for (const auto* list : {&programs_own, &group.entrances()})
    std::ranges::transform(*list, std::back_inserter(fds), &Fd::get);
  return fds;
}

void Room::open(spawner::Room request) {
  auto [ours, theirs] = make_packet_pair();
  channel = std::move(ours);
  request.uid = site.account.uid;
  request.gid = site.account.gid;
  for (const uint32_t number : site.account.groups) request.groups.push_back(std::to_string(number));
  std::vector<int> fds{theirs.get(), root.get(), dev.get()};
  const bool starts_program = request.kind != spawner::Room::Kind::warm_cell;
  if (starts_program) std::ranges::copy(programs_fds(), std::back_inserter(fds));
  send_packet(site.keeper.socket.get(), wire::encode(request), fds, spawner::kMaxLanePacketBytes);
  if (starts_program) programs_own.clear();
}

Packet Room::await(wire::Type type) const {
  if (!site.interruption.wait({channel.get()}, kRoomPatience)[0])
    throw Error(Code::overloaded, "the call's container took too long to start");
  return receive_frame(channel.get(), type);
}

void Room::set_limits(const Limits& limits) const {
  group.set_limits(limits);
  write_all(meminfo_.get(), meminfo_text(std::min(limits.memory_bytes, site.host_memory_bytes), {}));
  if (!limits.disk_bytes) return;
  struct statfs used{};
  check(::fstatfs(disk.get(), &used), "measure the call's disk");
  // The files that it is given are there already, and don't count.
  const std::string size = std::to_string(*limits.disk_bytes + (used.f_blocks - used.f_bfree) * used.f_bsize);
  const Fd options(
      check(::fspick(disk.get(), "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH), "limit the call's disk"));
  check(::fsconfig(options.get(), FSCONFIG_SET_STRING, "size", size.c_str(), 0), "limit the call's disk");
  check(::fsconfig(options.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0), "limit the call's disk");
}

}  // namespace dsec::backend
