#pragma once

#include "daemon/finding.h"

namespace dsec::daemon {

// Whether a pause can give memory back. A lack is only a warning.
Finding check_swap();

}  // namespace dsec::daemon
