#pragma once

#include "trunk/messages.h"

namespace dsec::guest {

// It is changed once a layer has been written.
inline constexpr const char* kLaidMark = "/var/lib/dsec-agent/laid";

// Answers write_layer: does to the system's own files what the layer would do in an overlay.
void receive_layer(const trunk::Unpack& unpack);

}  // namespace dsec::guest
