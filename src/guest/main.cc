#include <sys/reboot.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "guest/init.h"
#include "guest/modules.h"
#include "guest/service.h"

int main(int argc, char** argv) {
  using namespace dsec;
  // The kernel runs it as `modprobe -q -- NAME`.
  const bool is_modprobe = argc == 4 && argv[2] == std::string_view("--");
  const bool is_service = argc == 2 && argv[1] == std::string_view("service");
  // Anywhere else it would mount over the host's files, and reboot it.
  if (!is_modprobe && !is_service && (::getpid() != 1 || std::getenv("DSEC_GUEST") == nullptr)) {
    write_all(
        STDERR_FILENO,
        "dsec-guest runs only as the init of a microVM, or a service of a full one; use `dsec serve`\n");
    return EXIT_FAILURE;
  }
  try {
    if (is_modprobe) return guest::load_module_called(argv[3]) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (is_service) guest::Service().serve();
    guest::Init().serve();
  } catch (const std::exception& error) {
    if (is_modprobe) return EXIT_FAILURE;
    write_all(STDERR_FILENO, std::string("dsec-guest: ") + error.what() + "\n");
    if (is_service) return EXIT_FAILURE;
    ::reboot(RB_AUTOBOOT);
  }
}
