#include "backend/container/container.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backend/container/disk.h"
#include "backend/container/disk_survey.h"
#include "backend/container/root_fs.h"
#include "backend/container/stall_watch.h"
#include "backend/container/swap_prefetch.h"
#include "backend/container/traces.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "tree/changes.h"

namespace dsec::backend {
namespace {

class Container : public HostedInstance, private ContainerParts {
 public:
  Container(const Cgroups& cgroups, SandboxParts parts, ContainerParts own)
      : HostedInstance(std::move(parts)), ContainerParts(std::move(own)), cgroups_(cgroups) {}

  int exit_fd() const override { return pidfd.get(); }
  void kill() const override {
    kill_process(pidfd.get());
    if (limits.cpu_class == CpuClass::best_effort) cgroups_.stop_yielding(id);  // Even an exit needs a core.
  }
  void free_agent() const override {
    if (stall_watch_.is_stuck(pidfd.get())) cgroups_.kill_commands(id);
  }

  Usage usage() const override {
    Usage usage = cgroups_.usage(id);
    try {
      usage.disk_bytes = limits.disk_bytes ? bytes_on_limited_disk(open_root().get()) : survey_.bytes();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its agent has died, and the rest still holds.
    }
    return usage;
  }
  Traces traces() const override {
    Traces traces = read_traces(cgroups_, id);
    traces.has_full_disk = limits.disk_bytes && is_nearly_full(path_of_fd(open_root().get()));
    return traces;
  }
  void survey_disk() const override { survey_.take(open_home().get()); }
  bool has_lost_writes() const override {
    try {
      return limits.disk_bytes && backend::has_lost_writes(open_home().get(), open_root().get());
    } catch (const Error&) {
      return false;  // It has ended, which is noticed elsewhere.
    }
  }

  // A write that changes nothing, yet goes all the way down.
  bool has_read_only_disk() const override {
    return ::fremovexattr(open_root().get(), "user.dsec-absent") < 0 && errno == EROFS;
  }

  bool is_near_full_disk() const override { return !limits.disk_bytes && is_nearly_full(home); }
  bool has_written_little() const override {
    return survey_.is_small_part(open_home().get(), cgroups_.commands(id));
  }

  void note_calls(bool are_in_progress) const override {
    try {
      caretaker->note_calls(are_in_progress);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): tend() makes up for it.
    }
  }
  Pulse tend() const override { return caretaker->tend(); }

  void freeze() const override {
    caretaker->note_frozen(true);
    cgroups_.freeze(id);
  }
  void thaw() const override {
    cgroups_.thaw(id);
    caretaker->note_frozen(false);
  }
  bool is_frozen() const override { return cgroups_.is_frozen(id); }
  uint64_t reclaim(const std::function<bool()>& is_wanted) const override {
    return cgroups_.memory(id).reclaim(is_wanted);
  }
  void prefetch(const std::function<bool()>& is_wanted) const override {
    if (cgroups_.memory(id).swapped_bytes() == 0) return;
    for (const pid_t pid : cgroups_.commands(id)) prefetch_from_swap(pid, is_wanted);
  }

  void await_stillness() const override { cgroups_.await_stillness(id); }

  void send_changes(tree::Sink& sink) const override {
    const Fd disk = limits.disk_bytes ? reopen_limited_disk(open_home().get()) : open_home();
    // This fails if it has ended, so the disk was still its own.
    Fd root = open_root();
    tree::send_changes(open_at(disk.get(), kUpperDirectory, O_PATH | O_DIRECTORY).get(), std::move(root),
                       sink);
  }

  void attach_directory(int directory, const std::string& path, bool is_read_only) const override {
    attach_to_container(pidfd.get(), directory, path, is_read_only);
  }

  bool has_directory(const std::string& path) const override {
    try {
      return bool(try_open_resolving(open_root().get(), path, O_PATH | O_DIRECTORY,
                                     RESOLVE_IN_ROOT | RESOLVE_NO_XDEV));
    } catch (const Error&) {
      return false;
    }
  }

  Fd original_root() const override {
    return layers ? mount_read_only_root(layers->lowerdir_of_images()) : Fd();
  }

 private:
  const Origin* known_origin() const override { return layers ? &layers->origin() : nullptr; }
  Fd open_home() const { return open_at(AT_FDCWD, home, O_PATH | O_DIRECTORY); }
  Fd open_root() const { return open_root_of(pidfd.get()); }

  const Cgroups& cgroups_;
  mutable StallWatch stall_watch_;
  mutable DiskSurvey survey_;
};

}  // namespace

std::unique_ptr<Instance> make_container(const Cgroups& cgroups, SandboxParts parts, ContainerParts own) {
  return std::make_unique<Container>(cgroups, std::move(parts), std::move(own));
}

}  // namespace dsec::backend
