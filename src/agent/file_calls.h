#pragma once

#include "wire/messages.h"

namespace dsec::agent {

// Serves one file call on a blocking socket, up to its last frame. The process becomes the call's user.
// Throws what the node should be told.
void serve_file_call(int socket, wire::Type type, const wire::FileRequest& request);

}  // namespace dsec::agent
