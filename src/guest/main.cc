#include <sys/reboot.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "guest/init.h"
#include "guest/modules.h"

int main(int argc, char** argv) {
  using namespace dsec;
  // The kernel runs it as `modprobe -q -- NAME`.
  const bool is_modprobe = argc == 4 && argv[2] == std::string_view("--");
  // Anywhere else it would mount over the host's files, and reboot it.
  if (!is_modprobe && (::getpid() != 1 || std::getenv("DSEC_GUEST") == nullptr)) {
    write_all(STDERR_FILENO, "dsec-guest runs only as the init of a microVM; use `dsec serve`\n");
    return EXIT_FAILURE;
  }
  try {
    if (is_modprobe) return guest::load_module_called(argv[3]) ? EXIT_SUCCESS : EXIT_FAILURE;
    guest::Init().serve();
  } catch (const std::exception& error) {
    if (is_modprobe) return EXIT_FAILURE;
    write_all(STDERR_FILENO, std::string("dsec-guest: ") + error.what() + "\n");
    ::reboot(RB_AUTOBOOT);
  }
}
