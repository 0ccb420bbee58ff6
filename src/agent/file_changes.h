#pragma once

#include <string>

#include "wire/messages.h"

namespace dsec::agent {

// Removes, moves or makes a directory. A link in the last place is not followed, but by make_directory.
// False if there was nothing to do.
bool change_file(const wire::FileRequest& request);

}  // namespace dsec::agent
