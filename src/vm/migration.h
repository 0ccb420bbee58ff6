#pragma once

#include <string>

#include "vm/monitor.h"

// A full VM has more memory than its main one: the screen's, the firmware's, and UEFI's variables. So its
// devices are saved by a real migration, which passes over the main memory because that is marked as shared.
namespace dsec::vm {

std::string migrate_out(Monitor& monitor);  // Of a stopped guest.
void migrate_in(Monitor& monitor, std::string_view devices);

}  // namespace dsec::vm
