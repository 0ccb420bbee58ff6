#pragma once

#include "base/error.h"

namespace dsec {

// Explains a failure to make namespaces.
Error namespace_error(int os_error = errno);

// Moves the caller to a new network namespace, with loopback up.
void enter_new_network();

}  // namespace dsec
