#pragma once

#include "gateway/visit.h"

namespace dsec::gateway {

// Holds a new sandbox against the quotas, and offers it to nodes until one takes it.
async::Task<> create_sandbox(Visit& visit);

}  // namespace dsec::gateway
