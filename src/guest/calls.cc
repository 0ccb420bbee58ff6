#include "guest/calls.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/files.h"
#include "base/process.h"
#include "base/sockets.h"
#include "guest/boot.h"
#include "guest/changes_sender.h"
#include "guest/disk_survey.h"
#include "guest/layer_writer.h"
#include "tree/changes.h"
#include "wire/messages.h"

namespace dsec::guest {
namespace {

// A process stops only as it leaves the kernel, so a write in progress ends first.
void await_stillness(int group) {
  using namespace std::chrono_literals;
  for (auto waited = 0ms;
       read_number_at(group, "cgroup.freeze") != 0 && read_number_at(group, "cgroup.events", "frozen") == 0;
       waited += 10ms) {
    if (waited > 20s) throw Error(Code::sandbox_interfered, "its processes did not come to a stand in 20 s");
    std::this_thread::sleep_for(10ms);
  }
}

void send_changes() {
  ChangesSender sender;
  tree::send_changes(open_at(AT_FDCWD, kUpper, O_PATH | O_DIRECTORY).get(),
                     open_at(AT_FDCWD, kMerged, O_RDONLY | O_DIRECTORY), sender,
                     [&](uint64_t bytes) { sender.skip(bytes); });
  sender.finish();
}

void add_processes(int group, trunk::Traces& traces) {
  for (const pid_t pid : cgroup_members(group, ".")) {
    if (traces.processes.size() == trunk::kMostTracedProcesses) {
      ++traces.unlisted_processes;
    } else if (auto process = describe_process(pid)) {
      traces.processes.push_back(std::move(*process));
    }
  }
  for (const std::string& name : names_in(group)) {
    try {
      const Fd below(::openat(group, name.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
      if (below) add_processes(below.get(), traces);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has just been removed.
    }
  }
}

void send_traces(int group, const std::string& disk) {
  const char* const processes = exists_at(group, "pids.peak") ? "pids.peak" : "pids.current";  // Linux 6.1.
  trunk::Traces traces{
      .memory_kills = read_number_at(group, "memory.events", "oom_kill"),
      .has_reached_process_limit = read_number_at(group, processes) >= read_number_at(group, "pids.max"),
      .has_full_disk = is_nearly_full(disk)};
  add_processes(group, traces);
  wire::send(kCallFd, wire::Type::done, wire::encode(traces));
}

void answer(const wire::Frame& request, const Places& places) {
  const Fd held = open_at(AT_FDCWD, places.commands_group, O_PATH | O_DIRECTORY);
  const int group = held.get();
  if (request.type == wire::Type::read_traces) return send_traces(group, places.disks.front());
  if (request.type == wire::Type::write_layer)
    return receive_layer(wire::decode<trunk::Unpack>(request.payload));
  await_stillness(group);
  if (request.type == wire::Type::read_changes) return send_changes();
  send_disk(wire::decode<trunk::Survey>(request.payload));
}

}  // namespace

Fd start_own_call(const Places& places) {
  auto [ours, theirs] = make_stream_pair();
  if (check(fork_with(0), "start a process") > 0) {
    set_nonblocking(ours.get(), true);
    return std::move(ours);
  }
  try {
    keep_only(std::array{theirs.get()}, kCallFd);
    if (const auto request = wire::receive(kCallFd)) answer(*request, places);
  } catch (const std::exception&) {
    const std::string reply = wire::frame_bytes(wire::Type::failure, wire::encode_failure(current_error()));
    ::send(kCallFd, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
  ::_exit(0);
}

trunk::Report make_report(const Places& places) {
  trunk::Report report{.processes = read_number_at(AT_FDCWD, places.commands_group + "/pids.current")};
  for (const std::string& disk : places.disks) {
    struct statvfs status{};
    if (::statvfs(disk.c_str(), &status) == 0)
      report.disk_bytes += (status.f_blocks - status.f_bfree) * status.f_frsize;
  }
  return report;
}

}  // namespace dsec::guest
