#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace dsec::backend {

// Whether systemd is PID 1 here, and so owns the cgroup hierarchy.
bool host_runs_systemd();

// Has systemd move `pid` into the delegated scope `unit`, which it makes if need be, and returns the
// scope's path within the hierarchy. `subgroup_in` is given that path, and names the place within it
// for the process: "" or "/name". systemd removes a scope, with all its cgroups, once it has no process.
std::string join_scope(const std::string& unit, pid_t pid,
                       const std::function<std::string(const std::string&)>& subgroup_in);

}  // namespace dsec::backend
