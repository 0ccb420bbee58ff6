#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec::backend {

// What programs can leave in a new network namespace that has only loopback: sockets, flow labels, and
// whatever takes a packet or moves a counter. To make and remove one is an eighth of a call's cost, and few
// programs touch theirs, so a lane keeps it until one has.
class NetworkTraces {
 public:
  explicit NetworkTraces(int pidfd);  // Of a process in it.

  bool are_there() const { return read() != at_first_; }

 private:
  std::string read() const;

  std::vector<Fd> files_;
  std::string at_first_;
};

}  // namespace dsec::backend
