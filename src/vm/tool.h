#pragma once

#include <string>
#include <vector>

#include "vm/qemu.h"

namespace dsec::vm {

inline constexpr const char* kImageTool = "/usr/bin/qemu-img";
inline constexpr const char* kFirewallTool = "/usr/sbin/nft";

struct Outcome {
  int status = 0;         // Negative after a signal.
  std::string complaint;  // The first line of its stderr.
};

// Runs a program of the host as QEMU is run, and waits for it.
Outcome run_tool(Qemu::Setting setting);

}  // namespace dsec::vm
