#pragma once

#include <string>
#include <vector>

#include "backend/container/spawner_process.h"
#include "backend/fncall/interruption.h"
#include "backend/fncall/room_group.h"
#include "backend/lane.h"
#include "base/accounts.h"
#include "spawner/lane_protocol.h"

namespace dsec::backend {

// What the rooms of one lane have in common.
struct LaneSite {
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
  Room(const LaneSite& site, RoomGroup& group);

  void open(spawner::Room request);       // It adds the user.
  std::vector<int> programs_fds() const;  // The three streams and the cgroup's entrances.
  Packet await(wire::Type type) const;    // The next frame of its channel.
  void set_limits(const Limits& limits) const;

  const LaneSite& site;
  RoomGroup& group;
  Fd disk;
  Fd root;
  Fd dev;
  Fd channel;
  Fd input;  // A file, as a judge gives it, so the node need not feed it.
  Fd output;
  Fd error_output;
  std::vector<Fd> programs_own;  // The other ends of those three, until they are handed over.

 private:
  Fd meminfo_;
};

}  // namespace dsec::backend
