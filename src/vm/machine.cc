#include "vm/machine.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "vm/conversion.h"
#include "vm/migration.h"
#include "vm/qemu_arguments.h"

namespace dsec::vm {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostLayers = 15;  // Of a disk. Each fork in a line adds one.
constexpr size_t kMostScratchBytes = 256 * kMiB;
constexpr const char* kUnfinishedState = "unfinished.state";

Fd for_reading(const Fd& file) { return open_at(AT_FDCWD, path_of_fd(file.get()), O_RDONLY); }

}  // namespace

Machine::Machine(Plan plan, std::vector<Fd> fds)
    : plan_(std::move(plan)), fds_(std::move(fds)), link_(plan_.is_full()) {
  for (const char* name : std::span(kDisks).first(plan_.is_full() ? 1 : kDisks.size()))
    disks_.emplace_back(fd(kDirectory), name);
}

bool Machine::has_state() const {
  return has(kOwnState) || has(kBaseState) || (plan_.is_full() && plan_.pieces.size() > plan_.computer.disks);
}

bool Machine::has(const char* file) const { return exists_at(fd(kDirectory), file); }

std::vector<int> Machine::piece_files() const {
  return numbers_of(std::span(fds_).subspan(kFirstPiece, plan_.pieces.size()));
}

std::optional<StateFile> Machine::open_state(const char* name) const {
  if (!has(name)) return std::nullopt;
  Fd file = open_at(fd(kDirectory), name, O_RDONLY);
  const uint64_t size = check(::lseek(file.get(), 0, SEEK_END), "size a snapshot");
  return StateFile(std::move(file), size);
}

std::vector<StateFile> Machine::open_bases() {
  std::vector<StateFile> bases;
  if (plan_.is_full()) {
    for (size_t index = plan_.computer.disks; index < plan_.pieces.size(); ++index) {
      if (!bases.empty()) bases.back().forget_devices();
      bases.emplace_back(duplicate(piece_files()[index]), plan_.pieces[index].bytes);
    }
    return bases;
  }
  if (auto base = open_state(kBaseState)) bases.push_back(std::move(*base));
  // It is too large to read through at each resume, and nothing should ever write it.
  const std::string stamp = bases.empty() ? "" : bases[0].stamp();
  if (base_stamp_.value_or(stamp) != stamp) throw damaged_snapshot("its template has changed");
  base_stamp_ = stamp;
  return bases;
}

std::vector<uint64_t> Machine::disk_lengths() const {
  std::vector<uint64_t> lengths(disks_.size());
  std::ranges::transform(disks_, lengths.begin(), &Disk::length);
  return lengths;
}

void Machine::launch(Running& running, const Description* state, std::vector<int> inherited) {
  std::vector<Fd> theirs;
  const auto pass = [&](Fd fd) { return inherited.emplace_back(theirs.emplace_back(std::move(fd)).get()); };
  auto [monitor, monitors_end] = make_stream_pair();
  auto [line, lines_end] = make_stream_pair();
  set_nonblocking(line.get(), true);
  running.line = std::move(line);
  Attachments attached{.monitor = pass(std::move(monitors_end)),
                       .line = pass(std::move(lines_end)),
                       .console = inherited.emplace_back(console_.qemus_end()),
                       .tap = pass(link_.open_tap()),
                       .memory = inherited.emplace_back(running.memory.value().stand_in())};
  auto [feed, feeds_end] = make_stream_pair();
  if (state != nullptr) attached.machine = state->machine;
  if (plan_.is_full()) {
    attached.is_restored = state != nullptr;
    attached.firmwares_console = pass(duplicate(console_.qemus_end()));
    // Each boot begins with the package's, and a snapshot has its own.
    if (const std::string& path = plan_.computer.uefi_variables; !path.empty())
      attached.uefi_variables = pass(make_memory_file("variables", read_file_at(AT_FDCWD, path)));
  } else if (state != nullptr) {
    attached.incoming = pass(std::move(feeds_end));
  } else {
    attached.kernel = pass(open_at(fd(kDirectory), kKernelFile, O_RDONLY));
    attached.initramfs = pass(open_at(fd(kDirectory), kInitramfsFile, O_RDONLY));
  }
  for (const Disk& disk : disks_) {
    std::vector<int>& layers = attached.disks.emplace_back();
    for (Fd& layer : disk.open()) layers.push_back(pass(std::move(layer)));
  }

  const std::vector<int> files = piece_files();
  std::ranges::copy(files, std::back_inserter(inherited));
  if (plan_.is_full()) {
    attached.images_disks.assign(files.begin(), files.begin() + plan_.computer.disks);
    for (const int file : attached.images_disks) require_self_contained(file, file != files[0]);
  } else if (plan_.boot.has_dax) {
    std::vector<MapPiece> pieces(files.size());
    for (size_t index = 0; index < files.size(); ++index)
      pieces[index] = {
          .fd = files[index], .to = plan_.pieces[index].offset, .bytes = plan_.pieces[index].bytes};
    attached.window = pass(make_stand_in(plan_.window_bytes, pieces));
  } else {
    const Fd zeros = make_memory_file("zeros");
    check(::ftruncate(zeros.get(), static_cast<off_t>(plan_.window_bytes)), "size a file");
    attached.window_files = files;
    attached.window_files.push_back(pass(for_reading(zeros)));
    attached.window = pass(
        for_reading(make_memory_file("window", describe_window(plan_, files, attached.window_files.back()))));
  }

  running.qemu.emplace(Qemu::Setting{qemu_arguments(plan_, attached), inherited, fd(kMapper),
                                     console_.qemus_end(),
                                     numbers_of(std::span(fds_).subspan(kFirstPiece + files.size()))});
  running.monitor.emplace(std::move(monitor), console_, std::bind_front(&Machine::note, this));
  theirs.clear();
  running.monitor->call("qmp_capabilities");
  if (state == nullptr) return;
  plan_.is_full() ? migrate_in(*running.monitor, state->devices) : write_all(feed.get(), state->devices);
}

void Machine::run() {
  if (!running_) restore();
  is_stopping_ = false;
  try {
    monitor().call("cont");
  } catch (const Error& error) {
    throw Error(Code::sandbox_lost, error.what());
  }
}

void Machine::restore() {
  const std::vector<StateFile> bases = open_bases();
  const std::optional<StateFile> own = open_state(kOwnState);
  if (has_slept_ && !own) throw damaged_snapshot("it is gone");
  const Description* const state = own             ? &own->description()
                                   : bases.empty() ? nullptr
                                                   : &bases.back().description();
  if (own) {
    own->check_pages();
    // A try that failed may have left an empty layer. What is cut off would read as zeros.
    if (!std::ranges::equal(disk_lengths(), state->disk_bytes, std::greater_equal()))
      throw damaged_snapshot("a file of its disk is cut short, or gone");
  }
  auto running = std::make_unique<Running>();
  running->memory.emplace(plan_.ram_bytes, bases, own ? &*own : nullptr,
                          own && is_shared(fd(kDirectory), kOwnState));
  running->scratch = make_memory_file("scratch");
  std::vector<int> inherited{running->scratch.get()};
  for (const StateFile& base : bases) inherited.push_back(base.fd());
  if (own) inherited.push_back(own->fd());
  launch(*running, state, inherited);

  Monitor& monitor = *running->monitor;
  running->memory->find_in(running->qemu->pid());
  if (state != nullptr) {
    running->machine = state->machine;
    while (monitor.call("query-status").at("status") == "inmigrate") std::this_thread::sleep_for(500us);
  } else {
    running->machine = monitor.call("qom-get", {{"path", "/machine"}, {"property", "type"}}).as_string();
    running->machine.resize(running->machine.rfind("-machine"));
  }
  ending_.reset();
  has_closed_line_ = false;
  has_hushed_agent_ = state != nullptr && state->has_hushed_agent;
  running_ = std::move(running);
  ::unlinkat(fd(kDirectory), kOwnState, 0);  // From here on the disk moves away from it.
}

Fd Machine::empty_scratch_file() const {
  Fd copy = make_memory_file("copy");
  off_t from = 0;
  check(::sendfile(copy.get(), scratch_file(), &from, kMostScratchBytes), "copy what QEMU has written");
  std::ignore = ::ftruncate(scratch_file(), 0);
  return copy;
}

std::vector<const Disk*> Machine::merge_chains(size_t most_layers) {
  std::vector<const Disk*> merged;
  Monitor& monitor = *running_->monitor;
  for (const Disk& disk : disks_) {
    if (disk.layers() <= most_layers) continue;
    monitor.call("block-stream", {{"job-id", "merge"},
                                  {"device", disk.layer(disk.layers() - 1)},
                                  {"base-node", disk.layer(0)},
                                  {"backing-file", "below"},
                                  {"auto-dismiss", false}});
    boost::json::object job;
    while (job["status"] != "concluded") {
      std::this_thread::sleep_for(5ms);
      job = monitor.call("query-jobs").at(0).as_object();
    }
    monitor.call("job-dismiss", {{"id", "merge"}});
    if (job.contains("error"))
      throw Error(Code::disk_full, "merge its disk's layers: " + std::string(job["error"].as_string()));
    merged.push_back(&disk);
  }
  return merged;
}

void Machine::write_state(Keeping keeping) {
  const int directory = fd(kDirectory);
  std::string devices;
  if (plan_.is_full()) {
    devices = migrate_out(monitor());
  } else {
    // Despite its name this has nothing to do with Xen. It is a migration that leaves the memory out.
    monitor().call("xen-save-devices-state", {{"filename", path_of_fd(scratch_file())}, {"live", false}});
    devices = read_file_at(AT_FDCWD, path_of_fd(scratch_file()));
  }
  const Fd file = open_at(directory, kUnfinishedState, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  const OnFailure undo([&] { ::unlinkat(directory, kUnfinishedState, 0); });
  StateWriter writer(file.get());
  using enum Memory::Form;
  const auto for_image =
      plan_.pieces.size() - plan_.computer.disks < kMostBaseStates ? base_over_others : lone_base;
  running_->memory->save(writer, keeping == Keeping::for_template ? as_template
                                 : keeping == Keeping::for_image  ? for_image
                                                                  : own);
  writer.finish({.machine = running_->machine,
                 .devices = std::move(devices),
                 .disk_bytes = disk_lengths(),
                 .has_hushed_agent = has_hushed_agent_});
  if (keeping == Keeping::for_long) {
    // Only then is the memory free, and a failure of the disk known.
    check(::fdatasync(file.get()), "write");
    ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  }
  check(::renameat(directory, kUnfinishedState, directory, kOwnState), "name a snapshot");
}

void Machine::put_to_sleep(Keeping keeping, bool has_hushed_agent) try {
  Monitor& monitor = *running_->monitor;
  is_stopping_ = true;
  const OnFailure go_on([&] {
    is_stopping_ = false;
    monitor.call("cont");
  });
  has_hushed_agent_ = has_hushed_agent;
  const bool stays = keeping == Keeping::in_memory || has_3d();
  const std::vector<const Disk*> merged = merge_chains(keeping == Keeping::for_image ? 2 : kMostLayers);
  monitor.call("stop");  // Which flushes the disks.
  if (ending_) throw Error(*ending_);
  if (stays) return;
  for (const Disk* disk : merged) disk->drop_middle_layers();
  write_state(keeping);
  running_.reset();
  is_stopping_ = false;
  has_slept_ = true;
} catch (const Error& error) {
  throw error.within("no snapshot could be taken, and it runs on");
}

Error Machine::failure_of_disk(const boost::json::object& event) const {
  const std::string reason(event.at("reason").as_string());
  if (event.at("operation") == "read")
    return {Code::sandbox_lost, "a read of its disk or its image failed: " + reason};
  // As for a container, filling the node's disk must not get it out of a bad reward.
  struct statvfs host{};
  uint64_t taken = 0;
  for (const Disk& disk : disks_) taken += disk.taken_bytes();
  if (!plan_.has_disk_limit && event.at("nospace") == true && ::fstatvfs(fd(kDirectory), &host) == 0 &&
      taken >= host.f_blocks * host.f_frsize / 10)
    return {Code::sandbox_crashed, "it has filled the node's disk"};
  return {Code::sandbox_lost, "the node's disk was full or failing: " + reason};
}

void Machine::note(std::string_view event, const boost::json::object& data) {
  if (event == "RESET" || (event == "VSERPORT_CHANGE" && data.at("open") == false)) has_closed_line_ = true;
  if (ending_) return;
  if (event == "SHUTDOWN" && data.at("guest") == true) {
    console_.drain();
    const bool has_panicked = console_.bytes().find("Kernel panic") != std::string::npos;
    ending_.emplace(Code::sandbox_crashed, has_panicked ? "its kernel panicked" : trunk::kShutDown);
  } else if (event == "SHUTDOWN") {
    ending_.emplace(Code::sandbox_lost, "QEMU was told to end");
  } else if (event == "BLOCK_IO_ERROR") {
    ending_ = failure_of_disk(data);
  } else if (event == "SUSPEND") {
    ending_.emplace(Code::sandbox_crashed, "it was suspended from inside");
  } else if (event == "STOP" && !is_stopping_) {
    ending_.emplace(Code::sandbox_lost, "QEMU has stopped the guest");
  }
}

void Machine::watch(Polls& polls) const {
  polls.watch(console_.fd(), POLLIN);
  if (!running_) return;
  polls.watch(running_->monitor->fd(), POLLIN);
  polls.watch(qemu().exit_fd(), POLLIN);
}

void Machine::advance(const Polls& polls) {
  if (polls.events(console_.fd()) != 0) console_.drain();
  if (running_ && (ending_ || polls.events(qemu().exit_fd()) != 0 || polls.events(monitor().fd()) != 0))
    throw_if_ended();
}

void Machine::throw_if_ended() {
  if (!running_) return;
  const bool has_hung_up = !monitor().drain();
  if (ending_) throw Error(*ending_);
  if (has_hung_up) throw Error(Code::sandbox_lost, qemu().how_it_ended());
}

}  // namespace dsec::vm
