#pragma once

#include "base/fd.h"
#include "net/gateway/shared.h"

namespace dsec::net {

// A connection to pypi.internal as that sandbox sees it: an index of PEP 503, less what its rules hide.
Fd connect_to_index(Shared& shared, std::shared_ptr<Link> link);

}  // namespace dsec::net
