#pragma once

#include <string_view>

namespace dsec::spawner {

// `dsec doctor` needs a command that runs in an image with nothing else, and this program is static.
// So it runs `dsec-spawner probe NAME` in a sandbox, to try one feature from the inside. Returns the exit
// code, and says on stderr what is wrong. No probe does harm where its limit is missing.
int run_probe(std::string_view name);

}  // namespace dsec::spawner
