#pragma once

#include "base/fd.h"
#include "cli/endpoint.h"

namespace dsec::cli {

// Shakes hands over `socket`, and checks the certificate against the endpoint's host. Returns a plain
// socket that stands for the connection: a thread passes bytes between the two until that is closed, so
// that other threads can read and write at once, which OpenSSL doesn't allow. Throws Code::unavailable.
// `cut` may be null, where the protocol marks its own ends.
Fd start_tls(Fd socket, const Endpoint& endpoint, const CutFlag& cut);

}  // namespace dsec::cli
