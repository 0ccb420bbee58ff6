#pragma once

#include <string>
#include <vector>

#include "vm/plan.h"

namespace dsec::vm {

// QEMU sees no file of the host but /usr. All else is a descriptor, under the same number as here.
struct Attachments {
  std::string machine;  // Empty for the latest.
  int monitor = -1;
  int line = -1;
  int console = -1;
  int tap = -1;
  int memory = -1;                // A stand-in of mapper.h.
  int window = -1;                // Another; or without DAX, the text of describe_window().
  std::vector<int> window_files;  // Without DAX.
  std::vector<std::vector<int>> disks;
  int incoming = -1;  // For the devices of a state.
  int kernel = -1;    // These two for a cold boot.
  int initramfs = -1;

  // Of a full VM.
  std::vector<int> images_disks;
  int firmwares_console = -1;
  int uefi_variables = -1;
  bool is_restored = false;
};

std::vector<std::string> qemu_arguments(const Plan& plan, const Attachments& attached);

// A VMDK descriptor that joins the files into one disk. `zeros` is a file for the gaps, as long as the
// window.
std::string describe_window(const Plan& plan, const std::vector<int>& files, int zeros);

}  // namespace dsec::vm
