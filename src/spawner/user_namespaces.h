#pragma once

#include <cstdint>
#include <functional>

#include "base/fd.h"

namespace dsec::spawner {

// Starts processes in new user and pid namespaces that have the sandboxes' id map.
class UserNamespaces {
 public:
  UserNamespaces();

  // The child runs `body` once its ids are mapped and `announce` has returned in the parent, and then
  // exits. If the parent fails first, the child just exits.
  void start(const std::function<void(pid_t pid, int pidfd)>& announce, const std::function<void()>& body);

 private:
  uint32_t started_;
};

}  // namespace dsec::spawner
