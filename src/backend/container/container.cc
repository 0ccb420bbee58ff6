#include "backend/container/container.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backend/container/changes.h"
#include "backend/container/disk.h"
#include "backend/container/disk_survey.h"
#include "backend/container/root_fs.h"
#include "backend/container/stall_watch.h"
#include "backend/container/swap_prefetch.h"
#include "backend/container/traces.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/sockets.h"

namespace dsec::backend {
namespace {

constexpr const char* kBriefFreezeFile = "/brief-freeze";

class Container : public Instance, private ContainerParts {
 public:
  Container(const Cgroups& cgroups, ContainerParts parts)
      : ContainerParts(std::move(parts)), cgroups_(cgroups) {}

  Fd connect() const override {
    Fd socket = try_connect_unix(home + "/" + kAgentSocket);
    if (socket) return socket;
    if (errno == EAGAIN) throw Error(Code::overloaded, "too many calls are waiting for this sandbox");
    if (errno == ECONNREFUSED || errno == ENOENT)
      throw Error(Code::sandbox_lost, "the sandbox's agent has gone");
    throw system_error("reach the sandbox's agent");
  }

  Fd open_agents_descriptor(int number) const override { return open_descriptor_of(pidfd.get(), number); }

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
  void mark_freeze_as_brief(bool is_brief) const override {
    const std::string mark = home + kBriefFreezeFile;
    if (is_brief) open_at(AT_FDCWD, mark, O_WRONLY | O_CREAT, 0600);
    if (!is_brief) ::unlink(mark.c_str());
  }
  bool is_freeze_brief() const override { return exists_at(AT_FDCWD, home + kBriefFreezeFile); }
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
    backend::send_changes(open_at(disk.get(), kUpperDirectory, O_PATH | O_DIRECTORY).get(), std::move(root),
                          sink);
  }

  Origin origin() const override {
    try {
      return layers ? layers->origin() : find_origin();
    } catch (const Error& error) {
      throw error.within("an image of the sandbox was out of reach when the node restarted");
    }
  }

  void attach_directory(int directory, const std::string& path, bool is_read_only) const override {
    attach_to_container(pidfd.get(), directory, path, is_read_only);
  }

  std::vector<std::string> image_digests() const override {
    std::vector<std::string> digests;
    if (!layers) return digests;
    for (const image::Image& image : layers->origin().stack->images) digests.push_back(image.digest);
    digests.pop_back();  // The system's.
    return digests;
  }

  image::Defaults base_defaults() const override {
    return layers ? layers->origin().stack->images.front().defaults : image::Defaults();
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
  std::shared_ptr<const cache::Reliance> reliance() const override { return ContainerParts::reliance; }

 private:
  Fd open_home() const { return open_at(AT_FDCWD, home, O_PATH | O_DIRECTORY); }
  Fd open_root() const { return open_root_of(pidfd.get()); }

  const Cgroups& cgroups_;
  mutable StallWatch stall_watch_;
  mutable DiskSurvey survey_;
};

}  // namespace

std::unique_ptr<Instance> make_container(const Cgroups& cgroups, ContainerParts parts) {
  return std::make_unique<Container>(cgroups, std::move(parts));
}

}  // namespace dsec::backend
