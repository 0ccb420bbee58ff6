#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <vector>

#include "backend/container/cgroups.h"
#include "backend/container/core_map.h"
#include "base/fd.h"
#include "base/sockets.h"
#include "spawner/protocol.h"
#include "wire/packets.h"

namespace dsec::backend {

// The node's side of spawner/protocol.h. If the spawner dies, the next start replaces it.
class SpawnerProcess {
 public:
  explicit SpawnerProcess(Cgroups& cgroups, bool nests = false);  // One that nests starts when it is needed.
  SpawnerProcess(const SpawnerProcess&) = delete;
  SpawnerProcess& operator=(const SpawnerProcess&) = delete;
  ~SpawnerProcess();

  // A user namespace with the sandboxes' id map.
  Fd id_map();

  Cores cores();  // Those that a new container has.

  // `make_fds` gives the request's descriptors, and runs while the container makes its namespaces.
  // Returns the agent's pidfd once it serves. After a failure, no process of the container runs on.
  Fd start(const spawner::Request& request, const std::function<std::vector<Fd>()>& make_fds);

  struct Keeper {
    Fd pidfd;
    Fd socket;
  };
  Keeper start_lane();                             // See spawner/lane_protocol.h.
  Keeper start_machine(std::span<const int> fds);  // See spawner/machine.h.

 private:
  void launch();
  void end();
  Fd begin_container(std::string_view kind);  // Returns its status socket.

  Cgroups& cgroups_;
  std::vector<std::string> command_;
  std::mutex mutex_;
  pid_t pid_ = 0;  // Our child, so the number is ours until we reap it.
  Fd control_;
  Fd id_map_;
};

using wire::receive_frame;

// Kills a container by its agent's pidfd, and waits until all its processes have ended.
void end_container(int pidfd);

}  // namespace dsec::backend
