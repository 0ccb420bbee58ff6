#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "trunk/messages.h"

// What the node and a VM's keeper say to each other. Keepers outlive the node, so messages only gain fields.
//
// At the start the node sends a bundle with a Launch. The keeper answers `done` once the agent serves, or
// `failure`. One that makes a template then ends, and leaves that in its directory.
//
// From then on the keeper stands in for the agent's socket. It passes calls on to the guest, wakes that for
// them if need be, and answers these itself:
//
//   keep_network     done, with the KeptNetwork that has the guest's tap
//   follow_link      done, once the address that the gateway has given is the guest's
//   read_console     done, with its last bytes
//   sleep            done, once a guest whose clock is stopped is in a snapshot, and QEMU has ended
//   capture          the same, then a bundle with the Plan. The files stay as they are until the node hangs
//   up cut_calls        nothing. It hangs up on every caller
namespace dsec::vm {

// All that forks have in common.
struct Plan {
  std::string qemu;
  bool uses_kvm = false;
  uint32_t cores = 1;
  uint64_t ram_bytes = 0;
  uint64_t window_bytes = 0;
  std::vector<trunk::Extent> pieces;  // The place of each layer's file in the window, in order.
  trunk::Boot boot;
  trunk::Start start;
  uint32_t gateway = 0;
  bool has_disk_limit = false;
  uint64_t patience_us = 0;  // With a guest that is silent.

  auto fields() {
    return std::tie(qemu, uses_kvm, cores, ram_bytes, window_bytes, pieces, boot, start, gateway,
                    has_disk_limit, patience_us);
  }
};

struct Launch {
  Plan plan;
  bool makes_template = false;

  auto fields() { return std::tie(plan, makes_template); }
};

// A Launch's descriptors. The files of Plan::pieces follow, and then those by which QEMU joins its cgroups.
enum LaunchFd : size_t { kListener, kDirectory, kReportFile, kEndingFile, kMapper, kFirstPiece };

// In the keeper's directory. It never changes a file that it doesn't own, so those may be shared.
inline constexpr const char* kKernelFile = "kernel";  // These two only for a cold boot.
inline constexpr const char* kInitramfsFile = "initramfs";
inline constexpr const char* kBaseState = "base.state";  // The template's.
inline constexpr const char* kOwnState = "own.state";    // What differs from that, while it sleeps.

// Each is a raw file, NAME.0, under qcow2 files from NAME.1 on.
inline constexpr std::array<const char*, 2> kDisks{"first", "second"};

// A message of any size, with any number of descriptors, over a blocking Unix socket.
struct Bundle {
  std::string message;
  std::vector<Fd> fds;
};
void send_bundle(int socket, std::string_view message, std::vector<int> fds);
Bundle receive_bundle(int socket);

Fd make_memory_file(const char* name, std::string_view contents = {});

}  // namespace dsec::vm
