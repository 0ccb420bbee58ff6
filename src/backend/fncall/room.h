#pragma once

#include <string>
#include <vector>

#include "backend/container/cgroups.h"
#include "backend/container/spawner_process.h"
#include "backend/fncall/interruption.h"
#include "backend/lane.h"
#include "base/accounts.h"
#include "spawner/lane_protocol.h"

namespace dsec::backend {

inline constexpr std::string_view kLanePrefix = "fncall-";  // Of the names of cgroups.

// What the rooms of one lane have in common.
struct LaneSite {
  const Cgroups& cgroups;
  uint64_t host_memory_bytes = 0;
  std::string lowerdir;
  SpawnerProcess::Keeper keeper;
  Account account;
  Interruption interruption;

  spawner::Program spell_out(Program program) const;
};

// The node's side of a cell or of the interpreter's container: what only the host's root can make. Its disk
// is in memory, so it counts towards the memory limit and leaves nothing to remove.
class Room {
 public:
  explicit Room(const LaneSite& site);
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room();  // Its processes must have ended.

  void open(spawner::Room::Kind kind, const spawner::Program& interpreter = {});
  Packet await(wire::Type type) const;  // The next frame of its channel.
  void set_limits(const Limits& limits) const;

  const LaneSite& site;
  const std::string cgroup;
  Fd disk;
  Fd root;
  Fd dev;
  Fd channel;
  Fd input;  // A file, as a judge gives it, so the node need not feed it.
  Fd output;
  Fd error_output;
  std::vector<Fd> programs_own;  // The three streams and the cgroup's entrances, until they are handed over.

 private:
  Fd meminfo_;
};

}  // namespace dsec::backend
