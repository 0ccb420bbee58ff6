#pragma once

#include <optional>

#include "vm/guest_time.h"
#include "vm/machine.h"

namespace dsec::vm {

// Tells from outside whether a disk has booted. Without an agent, that is when its system has asked for an
// address, taken the mouse, or offered a login on the console.
class BootWatch {
 public:
  explicit BootWatch(Machine& machine) : machine_(machine) {}

  // Throws Code::boot_failed if it never will.
  bool has_booted(bool has_asked_for_address);

 private:
  bool has_taken_mouse();

  Machine& machine_;
  GuestTime given_;
};

}  // namespace dsec::vm
