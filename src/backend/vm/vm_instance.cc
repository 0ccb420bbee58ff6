#include "backend/vm/vm_instance.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <thread>

#include "backend/vm/capture.h"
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

}  // namespace

VmInstance::VmInstance(const VmHost& host, SandboxParts parts, std::optional<Origin> origin)
    : HostedInstance(std::move(parts)), host_(host), origin_(std::move(origin)) {
  if (!pidfd) has_ended_.reset(check(::eventfd(1, EFD_CLOEXEC), "make an eventfd"));
}

std::optional<Error> VmInstance::last_words() const {
  std::optional<Error> ending = read_ending(home);
  if (!ending || !SandboxParts::reliance) return ending;
  // Whatever else it says, that may have begun here.
  const auto failure = SandboxParts::reliance->failure_in({cache::Clock::now() - 15s, cache::Clock::now()});
  return failure ? Error(Code::sandbox_lost, ending->what()).within(failure->what()) : ending;
}

void VmInstance::kill() const {
  if (pidfd) kill_process(pidfd.get());
  if (limits.cpu_class == CpuClass::best_effort) host_.cgroups.stop_yielding(group);
}

// A guest can't be told that a read has failed, so it stands still until the store is back. Its callers
// needn't.
void VmInstance::free_agent() const {
  const auto now = cache::Clock::now();
  const cache::Span span{std::max(std::exchange(looked_at_, now), now - kCutCallsHindsight), now};
  if (SandboxParts::reliance && SandboxParts::reliance->failure_in(span))
    wire::send(connect().get(), Type::cut_calls);
}

Usage VmInstance::usage() const {
  Usage usage = host_.cgroups.usage(group);
  const trunk::Report report = read_report();
  usage.processes = report.processes;
  usage.disk_bytes = report.disk_bytes;
  return usage;
}

Traces VmInstance::traces() const {
  auto told = wire::decode<trunk::Traces>(GuestCall(connect(), Type::read_traces).receive().payload);
  told.processes.resize(std::min(told.processes.size(), Traces::kMostProcesses));
  return {told.memory_kills, told.has_reached_process_limit, told.has_full_disk, std::move(told.processes),
          told.unlisted_processes};
}

void VmInstance::survey_disk() const {
  if (!is_frozen()) wait_readable(GuestCall(connect(), Type::renew_report).fd(), kReportPatience);
}

Pulse VmInstance::tend() const {
  const std::lock_guard lock(tending_);
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> time = now - std::exchange(tended_at_, now);
  const std::optional<double> before = std::exchange(cpu_seconds_, host_.cgroups.cpu_seconds(group));
  const double share = std::min(limits.cpu_cores.value_or(1), 1.0);
  const double used = before && cpu_seconds_ ? (*cpu_seconds_ - *before) / time.count() : 0;
  const trunk::Report report = read_report();
  return {.is_working = used >= kLeastGuestsWork * share && !report.are_commands_resting,
          .is_busy = used >= kLeastBusyGuest,
          .has_processes = used >= kLeastGuestsWork * share || report.processes > 0,
          .swappable_bytes = host_.cgroups.memory(group).breakdown().anonymous};
}

void VmInstance::freeze() const { set_mark(kPauseMark, true); }
void VmInstance::thaw() const { set_mark(kPauseMark, false); }
bool VmInstance::is_frozen() const { return exists_at(AT_FDCWD, home + kPauseMark); }

uint64_t VmInstance::reclaim(const std::function<bool()>& is_wanted) const {
  const MemoryGroup memory = host_.cgroups.memory(group);
  if (!is_frozen()) return memory.reclaim(is_wanted);
  const uint64_t before = memory.bytes();
  GuestCall(connect(), Type::sleep).receive();
  return before - std::min(before, memory.bytes());
}

void VmInstance::require_keeper() const {
  std::this_thread::sleep_for(kKeepersLastBreath);
  connect();
}

void VmInstance::send_changes(tree::Sink& sink) const {
  read_changes(GuestCall(connect(), Type::read_changes), sink,
               limits.disk_bytes.value_or(kUnlimitedDiskBytes), nullptr);
}

void VmInstance::read_changes(const GuestCall& call, tree::Sink& sink, uint64_t disk_bytes,
                              const Knowledge& known_in) const {
  // A renamed directory brings its contents along from the images.
  uint64_t most = disk_bytes + tree::HoleBudget::kBytes;
  for (const image::Image& image : origin().stack->images) {
    for (const image::LayerInfo& layer : image.layers) most += layer.data_bytes;
  }
  try {
    receive_changes(call, sink, most, known_in);
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_lost) throw;
    require_keeper();
    throw Error(Code::sandbox_interfered, "its guest can't read its disk any more");
  }
}

std::shared_ptr<const Capture> VmInstance::take_capture(Type type) const {
  const GuestCall call(connect(), type);
  call.receive();
  vm::Bundle bundle = vm::receive_bundle(call.fd());
  const Fd machine = open_at(AT_FDCWD, home + "/" + kMachineDirectory, O_PATH | O_DIRECTORY);
  auto capture = std::make_shared<Capture>(host_.captures.get(), machine.get(), false);
  capture->plan = wire::decode<vm::Plan>(bundle.message);
  capture->piece_files = std::move(bundle.fds);
  capture->reliance = SandboxParts::reliance;
  describe(*capture);
  return capture;
}

void VmInstance::attach_directory(int /*directory*/, const std::string& /*path*/,
                                  bool /*is_read_only*/) const {
  throw Error(Code::unsupported, "a VM has no directory of the host");
}

trunk::Report VmInstance::read_report() const try {
  return wire::decode<trunk::Report>(read_note(home + "/" + kReportFile));
} catch (const Error&) {
  return {};
}

std::optional<Error> read_ending(const std::string& home) try {
  const std::string word = read_note(home + "/" + kEndingFile);
  return word.empty() ? std::nullopt : std::optional(wire::decode_failure(word));
} catch (const Error&) {
  return Error(Code::sandbox_lost, "its keeper has ended, and its note of why can't be read");
}

}  // namespace dsec::backend
