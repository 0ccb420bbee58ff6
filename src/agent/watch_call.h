#pragma once

#include "wire/watching.h"

namespace dsec::agent {

// The life of a watch, in a worker that becomes its user. `socket` is the call that begins it. The later ones
// arrive on `orders`, each as a packet of its request and its socket. Throws only if it can't begin.
void serve_watch(int socket, int orders, const wire::WatchRequest& request);

}  // namespace dsec::agent
