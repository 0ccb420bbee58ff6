#include "vm/boot_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace dsec::vm {
namespace {

constexpr const char* kNothingForUefi =
    "UEFI finds no \\EFI\\BOOT\\BOOTX64.EFI on it; it may need firmware \"bios\"";

// What the console says, and what that means.
constexpr auto kDeadEnds = std::to_array<std::pair<const char*, const char*>>({
    {"No bootable device", "the BIOS finds nothing to boot on it; it may need firmware \"uefi\""},
    {"No bootable option or device", kNothingForUefi},
    {"\"EFI Internal Shell\"", kNothingForUefi},
    {"Kernel panic - not syncing", "its kernel panicked"},
    {"(initramfs)", "its initramfs finds no root; it may need another disk_bus"},
});

}  // namespace

// QEMU makes the tablet the current mouse when a driver first polls it, and firmware has no such driver.
bool BootWatch::has_taken_mouse() {
  const boost::json::value mice = machine_.monitor().call("query-mice");
  return std::ranges::any_of(mice.as_array(), [](const boost::json::value& mouse) {
    return mouse.at("absolute") == true && mouse.at("current") == true;
  });
}

bool BootWatch::has_booted(bool has_asked_for_address) {
  const Computer& computer = machine_.plan().computer;
  const auto shows = [&](const char* text) {
    return machine_.console().bytes().find(text) != std::string::npos;
  };
  for (const auto& [text, meaning] : kDeadEnds) {
    if (shows(text)) throw Error(Code::boot_failed, meaning);
  }
  // First, since a question puts QEMU to work.
  const std::chrono::nanoseconds given = given_.sample(machine_.qemu());
  const bool is_up = has_asked_for_address || shows("login: ") || has_taken_mouse();
  if (is_up && !computer.has_agent) return true;
  const std::chrono::microseconds patience(computer.boot_patience_us);
  if (given < patience) return false;
  const double seconds = std::chrono::duration<double>(patience).count();
  throw Error(
      Code::boot_failed,
      is_up ? fmt::format("its system is up, but no agent has started within boot_timeout, {} s; install "
                          "that, or start it with no agent",
                          seconds)
            : fmt::format("no system has come up within boot_timeout, {} s", seconds));
}

}  // namespace dsec::vm
