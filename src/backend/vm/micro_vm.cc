#include "backend/vm/micro_vm.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "backend/vm/capture.h"
#include "backend/vm/guest_call.h"
#include "base/files.h"
#include "base/process.h"
#include "cache/reliance.h"
#include "tree/holes.h"
#include "wire/messages.h"

namespace dsec::backend {
namespace {

using namespace std::chrono_literals;
using wire::Type;

constexpr const char* kPauseMark = "/paused";
constexpr auto kReportPatience = 500ms;
constexpr double kLeastGuestsWork = 0.1;  // Of a core. An idle kernel takes some.
constexpr double kLeastBusyGuest = 0.5;

// The keeper writes these, so they are read only so far.
std::string read_note(const std::string& path) {
  std::string bytes(4 * kKiB, '\0');
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  bytes.resize(file ? read_full(file.get(), bytes) : 0);
  return bytes;
}

class MicroVm : public HostedInstance {
 public:
  MicroVm(const VmHost& host, SandboxParts parts, std::optional<Origin> origin)
      : HostedInstance(std::move(parts)), host_(host), origin_(std::move(origin)) {
    if (!pidfd) has_ended_.reset(check(::eventfd(1, EFD_CLOEXEC), "make an eventfd"));
  }

  bool has_own_kernel() const override { return true; }
  std::optional<Error> last_words() const override {
    std::optional<Error> ending = read_ending(home);
    if (!ending || !SandboxParts::reliance) return ending;
    // Whatever else it says, that may have begun here.
    const auto failure = SandboxParts::reliance->failure_in({cache::Clock::now() - 15s, cache::Clock::now()});
    return failure ? Error(Code::sandbox_lost, ending->what()).within(failure->what()) : ending;
  }

  int exit_fd() const override { return pidfd ? pidfd.get() : has_ended_.get(); }
  void kill() const override {
    if (pidfd) kill_process(pidfd.get());
    if (limits.cpu_class == CpuClass::best_effort) host_.cgroups.stop_yielding(id);
  }

  // A guest can't be told that a read has failed, so it stands still until the store is back. Its callers
  // needn't.
  void free_agent() const override {
    const auto now = cache::Clock::now();
    const cache::Span span{std::max(std::exchange(looked_at_, now), now - kCutCallsHindsight), now};
    if (SandboxParts::reliance && SandboxParts::reliance->failure_in(span))
      wire::send(connect().get(), Type::cut_calls);
  }

  Usage usage() const override {
    Usage usage = host_.cgroups.usage(id);
    const trunk::Report report = read_report();
    usage.processes = report.processes;
    usage.disk_bytes = report.disk_bytes;
    return usage;
  }
  Traces traces() const override {
    auto told = wire::decode<trunk::Traces>(GuestCall(connect(), Type::read_traces).receive().payload);
    told.processes.resize(std::min(told.processes.size(), Traces::kMostProcesses));
    return {told.memory_kills, told.has_reached_process_limit, told.has_full_disk, std::move(told.processes),
            told.unlisted_processes};
  }

  void survey_disk() const override {
    if (!is_frozen()) wait_readable(GuestCall(connect(), Type::renew_report).fd(), kReportPatience);
  }

  // Its keeper ends it at the first write that fails, and decides whose fault that was.
  bool has_lost_writes() const override { return false; }
  bool has_read_only_disk() const override { return false; }
  bool is_near_full_disk() const override { return false; }
  bool has_written_little() const override { return false; }

  void note_calls(bool /*are_in_progress*/) const override {}
  Pulse tend() const override {
    const std::lock_guard lock(tending_);
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double> time = now - std::exchange(tended_at_, now);
    const std::optional<double> before = std::exchange(cpu_seconds_, host_.cgroups.cpu_seconds(id));
    const double share = std::min(limits.cpu_cores.value_or(1), 1.0);
    const double used = before && cpu_seconds_ ? (*cpu_seconds_ - *before) / time.count() : 0;
    return {.is_working = used >= kLeastGuestsWork * share,
            .is_busy = used >= kLeastBusyGuest,
            .has_processes = used >= kLeastGuestsWork * share || read_report().processes > 0,
            .swappable_bytes = host_.cgroups.memory(id).breakdown().anonymous};
  }

  // The guest freezes its commands as the agent's clock stops, and thaws them as that starts.
  void freeze() const override { set_mark(kPauseMark, true); }
  void thaw() const override { set_mark(kPauseMark, false); }
  bool is_frozen() const override { return exists_at(AT_FDCWD, home + kPauseMark); }
  void await_stillness() const override {}

  uint64_t reclaim(const std::function<bool()>& is_wanted) const override {
    const MemoryGroup memory = host_.cgroups.memory(id);
    if (!is_frozen()) return memory.reclaim(is_wanted);
    const uint64_t before = memory.bytes();
    GuestCall(connect(), Type::sleep).receive();
    return before - std::min(before, memory.bytes());
  }
  void prefetch(const std::function<bool()>& /*is_wanted*/) const override {}

  void send_changes(tree::Sink& sink) const override {
    // A renamed directory brings its contents along from the images.
    uint64_t most = limits.disk_bytes.value_or(kUnlimitedDiskBytes) + tree::HoleBudget::kBytes;
    for (const image::Image& image : origin().stack->images) {
      for (const image::LayerInfo& layer : image.layers) most += layer.data_bytes;
    }
    try {
      receive_changes(GuestCall(connect(), Type::read_changes), sink, most);
    } catch (const Error& error) {
      if (error.code() != Code::sandbox_lost) throw;
      std::this_thread::sleep_for(kKeepersLastBreath);
      connect();
      throw Error(Code::sandbox_interfered, "its guest can't read its disk any more");
    }
  }

  std::shared_ptr<const Capture> capture() const override {
    const GuestCall call(connect(), Type::capture);
    call.receive();
    vm::Bundle bundle = vm::receive_bundle(call.fd());
    const Fd machine = open_at(AT_FDCWD, home + "/" + kMachineDirectory, O_PATH | O_DIRECTORY);
    auto capture = std::make_shared<Capture>(host_.captures.get(), machine.get(), false);
    capture->plan = wire::decode<vm::Plan>(bundle.message);
    capture->piece_files = std::move(bundle.fds);
    capture->reliance = SandboxParts::reliance;
    return capture;
  }

  void attach_directory(int /*directory*/, const std::string& /*path*/,
                        bool /*is_read_only*/) const override {
    throw Error(Code::unsupported, "a microVM has no directory of the host");
  }
  bool has_directory(const std::string& /*path*/) const override { return false; }
  Fd original_root() const override { return origin_ ? host_.mount_images(*origin_, limits) : Fd(); }

 private:
  const Origin* known_origin() const override { return origin_ ? &*origin_ : nullptr; }

  trunk::Report read_report() const try {
    return wire::decode<trunk::Report>(read_note(home + "/" + kReportFile));
  } catch (const Error&) {
    return {};
  }

  const VmHost& host_;
  std::optional<Origin> origin_;
  Fd has_ended_;
  mutable cache::Clock::time_point looked_at_;

  mutable std::mutex tending_;  // Guards the next two.
  mutable std::chrono::steady_clock::time_point tended_at_;
  mutable std::optional<double> cpu_seconds_;
};

}  // namespace

std::optional<Error> read_ending(const std::string& home) try {
  const std::string word = read_note(home + "/" + kEndingFile);
  return word.empty() ? std::nullopt : std::optional(wire::decode_failure(word));
} catch (const Error&) {
  return Error(Code::sandbox_lost, "its keeper has ended, and its note of why can't be read");
}

std::unique_ptr<Instance> make_micro_vm(const VmHost& host, SandboxParts parts,
                                        std::optional<Origin> origin) {
  return std::make_unique<MicroVm>(host, std::move(parts), std::move(origin));
}

}  // namespace dsec::backend
