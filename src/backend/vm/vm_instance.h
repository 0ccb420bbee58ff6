#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "backend/container/cgroups.h"
#include "backend/sandbox_parts.h"
#include "backend/vm/disk_reader.h"
#include "backend/vm/guest_call.h"

namespace dsec::backend {

// In a VM's directory. The keeper owns the first, and holds the others open.
inline constexpr const char* kMachineDirectory = "machine";
inline constexpr const char* kReportFile = "report";
inline constexpr const char* kEndingFile = "ending";

inline constexpr uint64_t kUnlimitedDiskBytes = 256 * kGiB;

// What every VM of a node is a part of.
struct VmHost {
  const Cgroups& cgroups;
  image::Store& images;
  DiskReader& disks;
  Fd captures;  // A directory.
  std::function<Fd(const Origin&, const Limits&)> mount_images;
};

// A microVM, and most of a full one. Without a pidfd, it is one whose keeper has ended and left word why.
class VmInstance : public HostedInstance {
 public:
  VmInstance(const VmHost& host, SandboxParts parts, std::optional<Origin> origin);

  bool has_own_kernel() const override { return true; }
  std::optional<Error> last_words() const override;
  std::shared_ptr<const Capture> capture() const override { return take_capture(wire::Type::capture); }
  int exit_fd() const override { return pidfd ? pidfd.get() : has_ended_.get(); }
  void kill() const override;
  void free_agent() const override;
  Usage usage() const override;
  Traces traces() const override;
  void survey_disk() const override;

  // Its keeper ends it at the first write that fails, and decides whose fault that was.
  bool has_lost_writes() const override { return false; }
  bool has_read_only_disk() const override { return false; }
  bool is_near_full_disk() const override { return false; }
  bool has_written_little() const override { return false; }

  void note_calls(bool /*are_in_progress*/) const override {}
  Pulse tend() const override;

  // The guest freezes its commands as the agent's clock stops, and thaws them as that starts.
  void freeze() const override;
  void thaw() const override;
  bool is_frozen() const override;
  void await_stillness() const override {}
  uint64_t reclaim(const std::function<bool()>& is_wanted) const override;
  void prefetch(const std::function<bool()>& /*is_wanted*/) const override {}

  void send_changes(tree::Sink& sink) const override;
  void attach_directory(int directory, const std::string& path, bool is_read_only) const override;
  bool has_directory(const std::string& /*path*/) const override { return false; }
  Fd original_root() const override { return origin_ ? host_.mount_images(*origin_, limits) : Fd(); }

 protected:
  const VmHost& host() const { return host_; }
  const Origin* known_origin() const override { return origin_ ? &*origin_ : nullptr; }
  void read_changes(const GuestCall& call, tree::Sink& sink, uint64_t disk_bytes,
                    const Knowledge& known_in) const;
  std::shared_ptr<const Capture> take_capture(wire::Type call) const;
  void require_keeper() const;  // After a call has broken off. Throws unless it was the guest that hung up.
  virtual void describe(Capture& /*capture*/) const {}

 private:
  trunk::Report read_report() const;

  const VmHost& host_;
  std::optional<Origin> origin_;
  Fd has_ended_;
  mutable std::chrono::steady_clock::time_point looked_at_;

  mutable std::mutex tending_;  // Guards the next two.
  mutable std::chrono::steady_clock::time_point tended_at_;
  mutable std::optional<double> cpu_seconds_;
};

std::optional<Error> read_ending(const std::string& home);

}  // namespace dsec::backend
