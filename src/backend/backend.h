#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/computer.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/observation.h"
#include "base/units.h"
#include "image/image.h"
#include "image/maker.h"

namespace boost::json {
class object;
}

namespace dsec::cache {
class Reliance;
struct Counters;
}  // namespace dsec::cache

namespace dsec::gpu {
struct Device;
}

namespace dsec::image {
struct Snapshot;
}

namespace dsec::store {
class ParcelFiles;
}

namespace dsec::tree {
class Sink;
}

// What the node needs of a kind of sandbox. Safe across threads.
namespace dsec::backend {

// On a busy host, each yields most of the CPU to those after it.
enum class CpuClass { best_effort, ordinary, latency_sensitive };

struct Limits {
  bool has_own_kernel = false;           // It is a VM.
  std::optional<ComputerSpec> computer;  // A full one.
  uint64_t memory_bytes = 0;
  std::optional<double> cpu_cores;
  uint64_t processes = 0;
  CpuClass cpu_class = CpuClass::ordinary;
  std::optional<uint64_t> disk_bytes;
  std::vector<std::string> protected_paths;
  bool hides_protected_paths = false;
  const gpu::Device* gpu = nullptr;
  bool nests = false;  // Its commands may make user namespaces.

  // No kill frees /dev/shm, so this leaves the memory for a command that does, and for a guest's kernel.
  uint64_t shm_bytes() const {
    return memory_bytes - std::min<uint64_t>(memory_bytes / 2, (has_own_kernel ? 64 : 32) * kMiB);
  }
};

struct Usage {
  uint64_t memory_bytes = 0;
  uint64_t peak_memory_bytes = 0;
  uint64_t processes = 0;
  uint64_t swap_bytes = 0;
  std::optional<double> cpu_seconds;   // Null where the host doesn't count them.
  std::optional<uint64_t> disk_bytes;  // Without a limit, as of the last survey.
};

// What the host can tell of a sandbox's doings, with no help from inside.
struct Traces {
  static constexpr size_t kMostProcesses = 128;

  uint64_t memory_kills = 0;
  bool has_reached_process_limit = false;
  bool has_full_disk = false;  // Of its own.
  std::vector<LiveProcess> processes;
  uint64_t unlisted_processes = 0;
};

// What a sandbox has been doing since it was last tended.
struct Pulse {
  bool is_working = false;  // Computing, or waiting for a core or a disk.
  bool is_busy = false;     // For at least half of the time.
  bool has_processes = false;
  uint64_t swappable_bytes = 0;
};

// Cached files count as available, since the kernel drops those before it kills.
struct MemoryBound {
  std::string name;
  uint64_t capacity = 0;
  uint64_t available = 0;
};

struct HostMemory {
  std::vector<MemoryBound> bounds;  // The host's, and those of cgroups above the sandboxes.
  uint64_t held_by_sandboxes = 0;
  bool has_free_swap = false;
  double stalled_share = 0;  // Of the last seconds, in which all work waited for memory.
};

class Capture;

// What a sandbox starts as.
struct Origin {
  std::shared_ptr<const image::Stack> stack;  // Its last image is the back end's own.
  std::shared_ptr<const image::Snapshot>
      snapshot;  // Null unless it is a fork, a grader or a step of a build.
  size_t images_under_snapshot = SIZE_MAX;
  std::shared_ptr<const Capture> capture;  // For the fork of a VM: its memory, and its disk over all that.

  size_t given_images() const { return stack->images.size() - 1; }
};

// A stack's tree, mounted for reading while this lives.
struct MountedTree {
  Fd root;
  Fd user_namespace;  // In which its files have the owners that a sandbox sees.
  std::shared_ptr<const cache::Reliance> reliance;
  std::shared_ptr<const void> mounts;
};

// A guest's calls are cut for a read of its images that has failed up to so long before.
inline constexpr std::chrono::seconds kCutCallsHindsight(2);

// A keeper that still takes calls so long after one has broken off is alive, and so it was the guest that
// hung up.
inline constexpr std::chrono::milliseconds kKeepersLastBreath(200);

// A sandbox with a live agent. Destroying this object leaves the sandbox running.
class Instance {
 public:
  virtual ~Instance() = default;

  // Then a keeper stands in for its agent: see vm/plan.h.
  virtual bool has_own_kernel() const { return false; }
  virtual const Computer* computer() const { return nullptr; }                // Of a full VM.
  virtual std::optional<Error> last_words() const { return std::nullopt; }    // Once a guest has ended.
  virtual std::shared_ptr<const Capture> capture() const { return nullptr; }  // Of a frozen guest. May block.

  // A non-blocking connection to the agent, for one call. Throws why if it has gone.
  virtual Fd connect() const = 0;

  virtual Fd open_agents_descriptor(int number) const = 0;

  // Readable once every process of the sandbox has ended.
  virtual int exit_fd() const = 0;
  virtual void kill() const = 0;  // A frozen one may end only when it is thawed.
  virtual Usage usage() const = 0;
  virtual Traces traces() const = 0;     // May block.
  virtual void survey_disk() const = 0;  // For one with no limit, and for a guest. May block.

  // Whether the host has failed to store something that a command was told had been written.
  virtual bool has_lost_writes() const = 0;
  virtual bool has_read_only_disk() const = 0;  // As after a fault of the host's file system.

  // Whether it shares the host's disk, and that is nearly full. Then the second says whether it is
  // clear of having filled it, by the last survey. That may block.
  virtual bool is_near_full_disk() const = 0;
  virtual bool has_written_little() const = 0;

  // Between them these keep its cores, its swap and what it is told of its size in step with its work. Tend
  // it about twice a second while it works, and now and then while it has processes. That may block.
  virtual void note_calls(bool are_in_progress) const = 0;  // Never throws.
  virtual Pulse tend() const = 0;

  // Code inside can hold its agent up in the kernel, past the reach of kill() too. Call this every few
  // seconds while waiting for the agent: if that has stood still since the last time, it kills the commands.
  virtual void free_agent() const = 0;

  // These five may block. Freezing spares the agent, and outlasts the node's process. It can be repeated,
  // and then catches what has started since.
  virtual void freeze() const = 0;
  virtual void thaw() const = 0;
  virtual bool is_frozen() const = 0;

  // Whether a freeze is only for the moment, so that the next node undoes it. This outlasts the node's
  // process.
  virtual void mark_freeze_as_brief(bool is_brief) const = 0;
  virtual bool is_freeze_brief() const = 0;

  // Gives up all that it can of a frozen or idle sandbox's memory, to swap or to files. Returns how many
  // bytes.
  virtual uint64_t reclaim(const std::function<bool()>& is_wanted) const = 0;
  virtual void prefetch(const std::function<bool()>& is_wanted) const = 0;  // From swap.

  // These four may block. The first returns when a freeze has taken hold of every process.
  virtual void await_stillness() const = 0;
  virtual void send_changes(tree::Sink& sink) const = 0;  // Since its origin, as a layer.
  virtual Origin origin() const = 0;                      // Throws if its images are gone.

  // Mounts a directory of the host, whose owners are those of the sandbox's host ids, on one that exists.
  virtual void attach_directory(int directory, const std::string& path, bool is_read_only) const = 0;

  // What the references meant at the start.
  virtual std::vector<std::string> image_digests() const = 0;
  virtual image::Defaults base_defaults() const = 0;

  // A quick look, before the first call. False if in doubt.
  virtual bool has_directory(const std::string& path) const = 0;

  // The root as the images made it, read-only; empty if they are gone from the store. May block.
  virtual Fd original_root() const = 0;

  // Null unless some of its layers are loaded on demand.
  virtual std::shared_ptr<const cache::Reliance> reliance() const = 0;
};

class Lane;
struct LaneSpec;

// Every call may block. Images are references, lowest first.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Origin origin_of(const std::vector<std::string>& images) = 0;
  virtual Origin origin_of(const image::Stack& images) = 0;

  // Does the slow part of a start, which later ones share: it boots a guest's template.
  virtual void warm_up(const Origin& origin, const Limits& limits) = 0;

  // After a failure nothing is left.
  virtual std::unique_ptr<Instance> start(const std::string& id, const Origin& origin,
                                          const Limits& limits) = 0;

  // Carry an origin's capture to another node. Files that its images have in the shared store are only named.
  // The second throws Code::missing_feature if this node can't go on with the guest.
  virtual boost::json::object save_guest(const Origin& origin, store::ParcelFiles& parcel) = 0;
  virtual std::shared_ptr<const Capture> fetch_guest(const boost::json::object& saved,
                                                     const image::Stack& stack,
                                                     const store::ParcelFiles& parcel) = 0;

  // Makes an image of a raw or qcow2 disk. The reader returns 0 at the end.
  using Reader = std::function<size_t(std::span<char> buffer)>;
  virtual image::Image import_disk(const std::string& name, const Reader& read,
                                   const image::Maker& maker) = 0;

  // Doesn't block: the lane starts when it is first prepared. It must go before this does.
  virtual std::unique_ptr<Lane> make_lane(LaneSpec spec) = 0;

  virtual MountedTree mount_tree(const image::Stack& images) = 0;

  // Takes over a sandbox that an earlier node process started. Null if it is not running.
  virtual std::unique_ptr<Instance> adopt(const std::string& id, const std::vector<std::string>& images,
                                          const Limits& limits) = 0;

  // Ends the sandbox if need be, and removes whatever it has on the host, however little that is.
  virtual void remove(const std::string& id) = 0;

  // Every sandbox that has something on the host, running or not.
  virtual std::vector<std::string> ids() const = 0;

  virtual HostMemory measure_memory() const = 0;

  // Moves a process that serves sandboxes to where it outlives the node, as they do.
  virtual void place_helper(int pid) = 0;

  // Lets go of removed images that no sandbox uses, so that their disk space returns.
  virtual void release_removed_images() = 0;

  // Null on a node with no shared store. Doesn't block.
  virtual const cache::Counters* cache_counters() const = 0;
  virtual uint64_t bytes_in_cache(const store::Pack& pack) const = 0;
};

}  // namespace dsec::backend
