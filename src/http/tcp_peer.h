#pragma once

#include "async/task.h"

// Noticing a TCP client whose machine or network is gone. TCP_USER_TIMEOUT would do it, but also ends
// the connection of a live client that only isn't reading, which is how a client slows a command down.
namespace dsec::http {

// For a listening socket, whose connections inherit it: no delay, and probes of a silent peer.
void tune_tcp(int socket, async::Duration peer_timeout);

// Whether the peer has left data or probes unanswered for that long.
bool has_vanished(int socket, async::Duration peer_timeout);

}  // namespace dsec::http
