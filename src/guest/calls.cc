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
#include "tree/changes.h"
#include "wire/messages.h"

namespace dsec::guest {
namespace {

constexpr int kCallFd = 3;
constexpr uint64_t kWorthAsking = 32 * kKiB;  // A smaller file is sent sooner than an answer comes.

class ChangesSender : public tree::Sink {
 public:
  bool wants(const tree::Entry& entry) override {
    if (entry.size < kWorthAsking && !entry.may_be_linked_to) return true;
    return ask({.entry = wire::encode_entry(entry)}) != 0;
  }
  size_t most_names_in(const std::string& directory) override { return ask({.directory = directory}); }
  void begin(const tree::Entry& entry) override { add(wire::Type::entry, wire::encode_entry(entry)); }
  void write(std::string_view data) override {
    for (size_t at = 0; at < data.size(); at += wire::kMaxPayloadBytes)
      add(wire::Type::data, data.substr(at, wire::kMaxPayloadBytes));
  }
  void skip(uint64_t bytes) { add(wire::Type::hole, wire::encode(trunk::Answer{bytes})); }
  void finish() override {
    add(wire::Type::done, {});
    flush();
  }

 private:
  void add(wire::Type type, std::string_view payload) {
    batch_ += wire::frame_bytes(type, payload);
    if (batch_.size() >= 64 * kKiB) flush();
  }
  void flush() { write_all(kCallFd, std::exchange(batch_, {})); }

  uint64_t ask(const trunk::Question& question) {
    add(wire::Type::offsets, wire::encode(question));
    flush();
    const auto answer = wire::receive(kCallFd);
    if (!answer) ::_exit(0);
    return wire::decode<trunk::Answer>(answer->payload).number;
  }

  std::string batch_;
};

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

void send_changes(int group) {
  await_stillness(group);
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

void send_traces(int group) {
  trunk::Traces traces{
      .memory_kills = read_number_at(group, "memory.events", "oom_kill"),
      .has_reached_process_limit = read_number_at(group, "pids.peak") >= read_number_at(group, "pids.max"),
      .has_full_disk = is_nearly_full(kUpper)};
  add_processes(group, traces);
  wire::send(kCallFd, wire::Type::done, wire::encode(traces));
}

}  // namespace

Fd start_own_call(wire::Type type) {
  auto [ours, theirs] = make_stream_pair();
  if (check(fork_with(0), "start a process") > 0) {
    set_nonblocking(ours.get(), true);
    return std::move(ours);
  }
  try {
    keep_only(std::array{theirs.get()}, kCallFd);
    wire::receive(kCallFd);
    const Fd group = open_at(AT_FDCWD, kCommandsGroup, O_PATH | O_DIRECTORY);
    type == wire::Type::read_changes ? send_changes(group.get()) : send_traces(group.get());
  } catch (const std::exception&) {
    const std::string reply = wire::frame_bytes(wire::Type::failure, wire::encode_failure(current_error()));
    ::send(kCallFd, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
  ::_exit(0);
}

trunk::Report make_report() {
  trunk::Report report{.processes = read_number_at(AT_FDCWD, std::string(kCommandsGroup) + "/pids.current")};
  for (const char* disk : {kUpper, kSecondDisk}) {
    struct statvfs status{};
    if (::statvfs(disk, &status) == 0)
      report.disk_bytes += (status.f_blocks - status.f_bfree) * status.f_frsize;
  }
  return report;
}

}  // namespace dsec::guest
