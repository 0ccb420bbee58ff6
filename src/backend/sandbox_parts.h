#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace dsec::backend {

inline constexpr const char* kAgentSocket = "agent.sock";

// What a sandbox of any kind has on the host.
struct SandboxParts {
  std::string id;
  std::string group;  // The name of its cgroups. That is its id, unless it began as a spare.
  std::string home;   // A short path to its directory.
  Limits limits;
  Fd pidfd;  // Of whoever serves its socket: a container's agent, or a VM's keeper.
  std::function<Origin()> find_origin;  // For an adopted one whose images were out of reach.
  std::shared_ptr<const image::Snapshot> snapshot;
  std::shared_ptr<const cache::Reliance> reliance;
  std::vector<std::shared_ptr<const void>> holds;

  // Makes the directory, and notes in it what the next node can't tell otherwise.
  Fd make_home() const;
  void note(const char* file, std::string_view text) const;
};

inline constexpr const char* kRelianceFile = "packs";
inline constexpr const char* kSnapshotFile = "snapshot";
inline constexpr const char* kGroupFile = "group";

// The part of an Instance that follows from those.
class HostedInstance : public Instance, protected SandboxParts {
 public:
  Fd connect() const override;
  Fd open_agents_descriptor(int number) const override;
  void mark_freeze_as_brief(bool is_brief) const override;
  bool is_freeze_brief() const override;
  Origin origin() const override;
  std::vector<std::string> image_digests() const override;
  image::Defaults base_defaults() const override;
  std::shared_ptr<const cache::Reliance> reliance() const override { return SandboxParts::reliance; }

 protected:
  explicit HostedInstance(SandboxParts parts) : SandboxParts(std::move(parts)) {}
  virtual const Origin* known_origin() const = 0;
  void set_mark(const char* name, bool is_set) const;  // A file in its directory.
};

}  // namespace dsec::backend
