#pragma once

#include "trunk/messages.h"

namespace dsec::guest {

// Answers read_disk. A whole system has no overlay that keeps its changes apart, so each directory is
// compared with what the host knows of it.
void send_disk(const trunk::Survey& survey);

}  // namespace dsec::guest
