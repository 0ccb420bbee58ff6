#pragma once

#include "wire/messages.h"

namespace dsec::agent {

// Connects to a port on loopback, and hands the node that socket, so the agent carries none of its
// bytes. It blocks. Throws Code::port_closed.
void serve_connect(int socket, const wire::Connect& request);

}  // namespace dsec::agent
