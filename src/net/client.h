#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "net/protocol.h"
#include "net/settings.h"

namespace dsec::net {

// The node's side of protocol.h. Every call blocks, and throws Code::network_unavailable if the gateway has
// gone.
class Client {
 public:
  // While it lasts, so does the gateway.
  struct Session {
    Fd lifeline;                   // Readable once the gateway has gone. Empty if there was none.
    std::vector<std::string> ids;  // Of the sandboxes that it has links to.
    Fd process;
  };

  // `place` moves a new process to where it outlives the node.
  Client(const std::string& data_dir, const Settings& settings, std::function<void(pid_t)> place);

  // With the gateway that is running. It drops the links of all sandboxes but `ids`.
  Session join(const std::vector<std::string>& ids) const;
  Session start() const;

  Reply ask(const Request& request, int descriptor = -1) const;

 private:
  std::string socket_path() const;
  Fd try_connect() const;

  std::string layer_mounts_;
  Fd data_dir_;
  Request greeting_;
  std::function<void(pid_t)> place_;
};

}  // namespace dsec::net
