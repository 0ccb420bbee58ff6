#pragma once

#include "base/error.h"

namespace dsec {

// Explains a failure to make namespaces.
Error namespace_error(int os_error = errno);

// Moves the caller to a new network namespace, with loopback up.
void enter_new_network();

// Gives that namespace Docker's settings. `kernel_options` is a /proc/sys that can be written.
void set_network_defaults(int kernel_options);

void raise_loopback();

}  // namespace dsec
