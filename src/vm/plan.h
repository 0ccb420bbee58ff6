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
//   capture          the same, then a bundle with the Plan. The files stay until the node hangs up
//   cut_calls        nothing. It hangs up on every caller
//
// For a full VM it says `done` once QEMU runs, and also answers these, and `connect` if there is no agent:
//
//   await_boot          done; or it ends, and leaves kLastScreen
//   screenshot          done, with a PNG file
//   input      Input    done, once the guest has taken all
//   claim               done, once a spare runs
//   capture_for_image   as capture, with the disk's changes in one file and a state that can be a base
namespace dsec::vm {

// What only a full VM has.
struct Computer {
  uint32_t disks = 0;  // So many of the pieces are its image's qcow2 files. The others are states.
  std::string processor;
  std::string uefi_code;  // Both are empty for a BIOS.
  std::string uefi_variables;
  bool has_sata = false;
  bool has_e1000 = false;
  bool has_vga = false;
  std::string render_node;  // For 3D.
  uint32_t screen_width = 0;
  uint32_t screen_height = 0;
  bool has_agent = false;
  bool awaits_boot = true;
  uint64_t boot_patience_us = 0;

  auto fields() {
    return std::tie(disks, processor, uefi_code, uefi_variables, has_sata, has_e1000, has_vga, render_node,
                    screen_width, screen_height, has_agent, awaits_boot, boot_patience_us);
  }
};

// All that forks have in common.
struct Plan {
  std::string qemu;
  bool uses_kvm = false;
  uint32_t cores = 1;
  uint64_t ram_bytes = 0;
  uint64_t window_bytes = 0;
  std::vector<trunk::Extent> pieces;  // The place of each layer's file in the window, in order; or its size.
  trunk::Boot boot;
  trunk::Start start;
  uint32_t gateway = 0;
  bool has_disk_limit = false;
  uint64_t patience_us = 0;  // With a guest that is silent.
  Computer computer;

  bool is_full() const { return computer.disks > 0; }
  auto fields() {
    return std::tie(qemu, uses_kvm, cores, ram_bytes, window_bytes, pieces, boot, start, gateway,
                    has_disk_limit, patience_us, computer);
  }
};

enum class Purpose : uint8_t {
  sandbox,
  as_template,
  spare,       // A full VM that is restored and stands still, until it is claimed.
  conversion,  // Of the first piece into the second: see vm/conversion.h. `done` has the disk's size.
};

struct Launch {
  Plan plan;
  Purpose purpose = Purpose::sandbox;

  auto fields() { return std::tie(plan, purpose); }
};

// A Launch's descriptors. The files of Plan::pieces follow, and then those by which QEMU joins its cgroups.
enum LaunchFd : size_t { kListener, kDirectory, kReportFile, kEndingFile, kMapper, kFirstPiece };

// In the keeper's directory. It never changes a file that it doesn't own, so those may be shared.
inline constexpr const char* kKernelFile = "kernel";  // These two only for a cold boot.
inline constexpr const char* kInitramfsFile = "initramfs";
inline constexpr const char* kBaseState = "base.state";  // The template's.
inline constexpr const char* kOwnState = "own.state";    // What differs from that, while it sleeps.
inline constexpr const char* kLastScreen = "screen.png";

// An image's states lie over each other. One that would be the ninth has all the pages, and stands alone.
inline constexpr size_t kMostBaseStates = 8;

// Each is a raw file, NAME.0, under qcow2 files from NAME.1 on. A full VM has the first alone, and its raw
// file only gives the size of the image's disk.
inline constexpr std::array<const char*, 2> kDisks{"first", "second"};

// A message of any size, with any number of descriptors, over a blocking Unix socket.
struct Bundle {
  std::string message;
  std::vector<Fd> fds;
};
void send_bundle(int socket, std::string_view message, std::vector<int> fds);
Bundle receive_bundle(int socket);

std::vector<int> numbers_of(std::span<const Fd> fds);
Fd make_memory_file(const char* name, std::string_view contents = {});

}  // namespace dsec::vm
