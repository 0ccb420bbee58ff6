#pragma once

// What an agent finds when it starts.
namespace dsec::wire {

enum AgentFd : int {
  kListenerFd = 3,   // Calls arrive here.
  kStatusFd,         // Takes one frame, `done` or `failure`, when the start is over.
  kKernelOptionsFd,  // /proc/sys, from before it became read-only.
  kSpoolFd,          // An empty file on the host, for the output that processes keep.
  kCommandGroupsFd,  // The cgroup in which each command gets one of its own.
  kMemoryGroupFd,    // The cgroup that has the memory limit.
  kMemoryTasksFd,    // On cgroup v1 alone: the `tasks` files of the other hierarchies.
  kCpuTasksFd,
  kCpuTimeTasksFd,
};

inline constexpr unsigned kMaxTerminals = 256;

// In the environment on cgroup v1.
inline constexpr const char* kCgroupV1Variable = "DSEC_CGROUP_V1";

// In a guest, whose network and memory are the sandbox's alone.
inline constexpr const char* kOwnKernelVariable = "DSEC_OWN_KERNEL";

// There, if root is to have every capability.
inline constexpr const char* kAllRightsVariable = "DSEC_ALL_RIGHTS";

// In a full VM, where it is one service among others, and not PID 1.
inline constexpr const char* kServiceVariable = "DSEC_SERVICE";

}  // namespace dsec::wire
